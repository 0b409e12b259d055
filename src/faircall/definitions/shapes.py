"""The labels of a definition, from its `scale`, `choice`, `flags` or `tools`."""

import re
from typing import Any

import msgspec

from faircall.core.definition import ANSWER, ASK, Shape
from faircall.core.errors import InputError, listing, located
from faircall.definitions.document import Document, Rule
from faircall.importers.messages import read_tools

_SHAPES: tuple[Shape, ...] = ("scale", "choice", "flags", "tools")
_MOST_POINTS = 10_001
# A reader sees straight through these, so they must not hide a term.
_INVISIBLE = r"\u00ad\u200b-\u200f\u2060-\u2064\ufeff"


def shape_fields(document: Document) -> dict[str, Any]:
    """The Definition's fields that its shape decides."""
    given = [shape for shape in _SHAPES if getattr(document, shape) is not None]
    if len(given) != 1:
        found = listing(given, "and") if given else "none"
        raise InputError(f"give exactly one of {listing(_SHAPES, 'and')}; this has {found}.")
    shape = given[0]
    if document.tools is not None:
        return {"shape": shape, **_tools(msgspec.to_builtins(document.tools))}
    entries = getattr(document, shape)
    if isinstance(entries, list):
        entries = {str(x).lower() if isinstance(x, bool) else str(x): "" for x in entries}
    if len(entries) < (1 if shape == "flags" else 2):
        raise InputError(
            f'"{shape}" needs at least {"one" if shape == "flags" else "two"} entries.'
        )
    if not all(name.strip() for name in entries):
        raise InputError(f'"{shape}" has an entry without a name.')
    rules = {name: rule for name, rule in entries.items() if isinstance(rule, Rule)}
    labels = {
        name: (rules[name].description if name in rules else meaning or "").strip()
        for name, meaning in entries.items()
    }
    patterns = {name: _pattern(name, r) for name, r in rules.items() if r.terms or r.pattern}
    labels = _points(labels) if shape == "scale" else labels
    return {"shape": shape, "labels": labels, "patterns": patterns}


def _tools(entries: Any) -> dict[str, Any]:
    try:
        tools = read_tools(entries)
    except InputError as error:
        raise InputError(f'"tools" {error}') from None
    labels = {tool.name: tool.description for tool in tools}
    if taken := labels.keys() & {ASK, ANSWER}:
        raise InputError(f'"{min(taken)}" names a reply without a call. Rename that tool.')
    return {"labels": labels, "tools": tools}


def _points(described: dict[str, str]) -> dict[str, str]:
    for name in described:
        if not re.fullmatch(r"[+-]?\d{1,9}", name.strip()):
            raise InputError(f'"scale" has the point "{name}". Use whole numbers, such as 1 and 5.')
    meanings = {int(name): meaning for name, meaning in described.items()}
    low, high = min(meanings), max(meanings)
    if not 0 < high - low < _MOST_POINTS:
        raise InputError(f'"scale" must have from 2 to {_MOST_POINTS:,} points.')
    return {str(point): meanings.get(point, "") for point in range(low, high + 1)}


def _pattern(name: str, rule: Rule) -> str:
    """Terms match as whole words, in any letter case and with any spacing."""
    with located(f"flags.{name}"):
        if not all(str(term).strip() for term in rule.terms):
            raise InputError("a term is empty, and would match everything. Remove it.")
        parts = [f"(?i:{'|'.join(map(_term, rule.terms))})"] if rule.terms else []
        pattern = "|".join([rule.pattern, *parts] if rule.pattern else parts)
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"the pattern is not a regular expression ({error}).") from None
    return pattern


def _term(term: str | int) -> str:
    text = str(term).strip()
    # Scripts without spaces have no word edges to match.
    before, after = (bool(re.match("[0-9A-Za-z\u00c0-\u052f]", c)) for c in (text[0], text[-1]))
    spelled = (f"[{_INVISIBLE}]*".join(map(re.escape, word)) for word in text.split())
    words = rf"[\s{_INVISIBLE}]+".join(spelled)
    return r"(?<![^\W_])" * before + words + r"(?![^\W_])" * after
