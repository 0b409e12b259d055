"""`flags`: multi-label classification, in which terms or a pattern can decide a label."""

import re
from typing import Any

from faircall.core.case import Answer, Case
from faircall.core.definition import Strict
from faircall.core.errors import InputError, located
from faircall.core.verdict import Verdict
from faircall.shapes.multi_label import MultiLabel

# A reader sees straight through these, so they must not hide a term.
_INVISIBLE = r"\u00ad\u200b-\u200f\u2060-\u2064\ufeff"


class Rule(Strict, frozen=True):
    """A flag that is raised without a model, by any of some terms or by a regular expression."""

    description: str = ""
    terms: list[str | int] = []
    pattern: str | None = None


class Flags(MultiLabel):
    """Any number of labels, each with its meaning or with a rule that raises it."""

    key = "flags"
    entries = dict[str, str | Rule | None] | list[str]
    fewest = 1
    by_sentence = True
    blank = ()
    rate, noun, accuracy_title = "flag_rate", "rule", "Exact match"

    def parse(self, entries: Any) -> dict[str, str]:
        if isinstance(entries, dict):
            rules = {name: rule for name, rule in entries.items() if isinstance(rule, Rule)}
            self.patterns = {n: _pattern(n, r) for n, r in rules.items() if r.terms or r.pattern}
            entries = entries | {name: rule.description for name, rule in rules.items()}
        return super().parse(entries)

    def same_effect(self, wanted: Answer, actual: Answer) -> bool:
        return bool(wanted) == bool(actual)

    def sureness(self, case: Case, verdict: Verdict) -> float | None:
        """That of the surest flag that the label disputes, or else of the least sure flag."""
        if not verdict.probabilities:
            return verdict.confidence
        given = verdict.labels
        sure = {flag: p if flag in given else 1 - p for flag, p in verdict.probabilities.items()}
        disputed = {*given} ^ {*(given if case.expected is None else self.labels_of(case.expected))}
        return max((sure[flag] for flag in disputed & sure.keys()), default=min(sure.values()))


def _pattern(name: str, rule: Rule) -> str:
    """Terms match as whole words, in any letter case and with any spacing."""
    import regex

    with located(f"flags.{name}"):
        if not all(str(term).strip() for term in rule.terms):
            raise InputError("a term is empty, and would match everything. Remove it.")
        parts = [f"(?i:{'|'.join(map(_term, rule.terms))})"] if rule.terms else []
        pattern = "|".join([rule.pattern, *parts] if rule.pattern else parts)
        try:
            regex.compile(pattern)
        except (regex.error, OverflowError, RecursionError) as error:
            raise InputError(f"the pattern is not a regular expression ({error}).") from None
    return pattern


def _term(term: str | int) -> str:
    text = str(term).strip()
    # Scripts without spaces have no word edges to match.
    before, after = (bool(re.match("[0-9A-Za-z\u00c0-\u052f]", c)) for c in (text[0], text[-1]))
    spelled = (f"[{_INVISIBLE}]*".join(map(re.escape, word)) for word in text.split())
    words = rf"[\s{_INVISIBLE}]+".join(spelled)
    return r"(?<![^\W_])" * before + words + r"(?![^\W_])" * after
