"""`flags`: multi-label classification, in which terms or a pattern can decide a label."""

from typing import Any

from faircall.core.case import Answer, Case
from faircall.core.definition import Rule
from faircall.core.errors import InputError, located
from faircall.core.verdict import Verdict
from faircall.shapes.multi_label import MultiLabel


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
            self.patterns = {n: _checked(n, r) for n, r in rules.items() if r.terms or r.pattern}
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


def _checked(name: str, rule: Rule) -> Rule:
    import regex

    with located(f"flags.{name}"):
        if not all(str(term).strip() for term in rule.terms):
            raise InputError("a term is empty, and would match everything. Remove it.")
        try:
            regex.compile(rule.pattern or "")
        except (regex.error, OverflowError, RecursionError) as error:
            raise InputError(f"the pattern is not a regular expression ({error}).") from None
    return rule
