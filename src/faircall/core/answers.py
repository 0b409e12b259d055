"""Answers as people write them, as we hold them, and whether two agree."""

import json
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from faircall.core.case import Answer, Case, Labels
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import InputError, excerpt, listing
from faircall.core.messages import Tool

# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = "true yes y t 1 1.0 1,0 wahr vrai verdadero vero verdadeiro waar"
_FALSE = "false no n f 0 0.0 0,0 falsch faux falso onwaar"
_TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "--.")
_NUMBERED = re.compile(
    r"""(?P<none>false\s*\|\s*"?none"?|\[\s*\])
      | true\s*\|\s*(?P<quote>"?)\s*(?P<listed>\d+(\s*,\s*\d+)*)\s*(?P=quote)
      | \[\s*(?P<array>\d+(\s*,\s*\d+)*)\s*\]""",
    re.IGNORECASE | re.VERBOSE,
)


def folded(value: object) -> str:
    """A keyword without its letter case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def truth(value: object) -> bool | None:
    """True or False for any usual spelling of them, else None."""
    return _TRUTH.get(folded(value))


def number(value: object) -> float | None:
    """A finite number, written with a decimal point or comma; else None."""
    text = str(value).strip().translate(_SIGNS)
    if not _NUMBER.fullmatch(text):
        return None
    found = float(text.replace(",", "."))
    return found if abs(found) < float("inf") else None


def find_label(value: object, labels: Collection[str]) -> str | None:
    """The label that `value` spells, whatever its letter case."""
    text = str(value).strip()
    if text in labels:
        return text
    matches = [label for label in labels if folded(label) == folded(text)]
    return matches[0] if len(matches) == 1 else None


def numbered_rules(definition: Definition, text: str) -> Labels | None:
    """Read `False | None`, `True | "3, 4"` or `[3,4]`. None if `text` is in none of these forms."""
    match = _NUMBERED.fullmatch(text.strip())
    if not match:
        return None
    names = definition.reply.numbers or {str(n): x for n, x in enumerate(definition.labels, 1)}
    numbers = re.findall(r"\d+", match["listed"] or match["array"] or "")
    if unknown := [n for n in numbers if n not in names]:
        raise InputError(f"names rule {unknown[0]}, which does not exist. Use {listing(names)}.")
    return tuple(sorted({names[n] for n in numbers}))


def read_answer(
    definition: Definition, value: Any, tools: tuple[Tool, ...] | None = None
) -> Answer:
    """Read an answer written as `expected` is. The error's text follows the field's name."""
    if definition.shape == "scale":
        return _point(definition, value)
    if definition.shape == "choice":
        return (_choice(definition, value),)
    names = definition.labels if tools is None else [tool.name for tool in tools]
    return _fired(definition, value, names)


def _point(definition: Definition, value: Any) -> float:
    low, high = definition.points[0], definition.points[-1]
    point = value if type(value) is int else number(value)
    if point is None or not low <= point <= high:
        raise InputError(
            f"is {_quoted(value)}, which is not on the scale. Use a number from {low} to {high}."
        )
    return int(point) if point == int(point) else point


def _choice(definition: Definition, value: Any) -> str:
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if label := find_label(value, definition.labels):
        return label
    alike = [name for name in definition.labels if number(name) == number(value) is not None]
    alike = alike or [name for name in definition.labels if truth(name) is truth(value) is not None]
    if len(alike) != 1:
        raise _not_a_label(value, definition.labels)
    return alike[0]


def _fired(definition: Definition, value: Any, names: Collection[str]) -> Labels:
    known = [*names, ASK, ANSWER] if definition.shape == "tools" else list(names)
    if isinstance(value, dict):
        if unclear := [v for v in value.values() if truth(v) is None]:
            raise _not_a_label(unclear[0], ["true", "false"])
        value = [name for name, raised in value.items() if truth(raised)]
    elif not isinstance(value, list | tuple | set | frozenset):
        text = str(value).strip()
        if label := find_label(text, known):
            return (label,)
        if truth(text) is False or text.casefold() in ("none", "", "[]"):
            return ()
        if truth(text) and len(names) == 1:
            return tuple(names)
        if definition.shape == "flags" and (rules := numbered_rules(definition, text)) is not None:
            return rules
        parts = [part.strip(" \"'") for part in re.split(r"[,;|\n]", text.strip("[]"))]
        value = [part for part in parts if part] or [text]
    labels = set()
    for item in value:
        if (label := find_label(item, known)) is None:
            either = ["true", "false", *known[1:]] if len(names) == 1 else [*known, "none"]
            raise _not_a_label(item, either)
        labels.add(label)
    if definition.shape == "tools" and len(labels) > 1 and labels & {ASK, ANSWER}:
        raise InputError(f'mixes outcomes: {_quoted(value)}. Keep one; put others in "also_ok".')
    return tuple(sorted(labels))


def _quoted(value: object) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False, default=str))


def _not_a_label(value: object, labels: Collection[str]) -> InputError:
    return InputError(f"is {_quoted(value)}, which is not a label. Use {listing(labels)}.")


def written(definition: Definition, answer: Answer | None) -> Any:
    """An answer as a case file writes it: the inverse of `read_answer`."""
    if not isinstance(answer, tuple):
        return int(answer) if answer is not None and answer == int(answer) else answer
    if definition.shape == "flags" or len(answer) > 1:
        return list(answer)
    return answer[0] if answer else False


def shown(definition: Definition, answer: Answer | None) -> str:
    """An answer in a few words."""
    if not isinstance(answer, tuple):
        return "" if answer is None else f"{answer:g}"
    return ", ".join(answer) or ("no call" if definition.shape == "tools" else "none")


def agree(definition: Definition, wanted: Answer, actual: Answer) -> bool:
    if not isinstance(wanted, tuple) or not isinstance(actual, tuple):
        # A fractional label, such as a mean of several ratings, accepts its nearest points.
        return abs(wanted - actual) <= 0.5  # type: ignore[operator]
    if definition.shape == "tools" and not (wanted and actual):
        # "No call" covers both a question and an answer.
        return not definition.fired(wanted) and not definition.fired(actual)
    return wanted == actual


def wanted_answer(definition: Definition, case: Case, actual: Answer) -> Answer | None:
    """What `actual` is scored against: `expected`, unless it matches one of `also_ok`."""
    if case.also_ok and case.expected is not None:
        for answer in (case.expected, *case.also_ok):
            if agree(definition, answer, actual):
                return answer
    return case.expected


def is_right(definition: Definition, case: Case, actual: Answer) -> bool | None:
    """Whether `actual` is an accepted answer; None for an unlabelled case."""
    wanted = wanted_answer(definition, case, actual)
    return None if wanted is None else agree(definition, wanted, actual)
