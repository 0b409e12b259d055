"""The order in which cases are most worth a person's time."""

from collections import Counter
from collections.abc import Sequence

from faircall.core.answers import is_right
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.verdict import Trial, Verdict
from faircall.datasets.audit import audit
from faircall.datasets.case_fields import LABELLED_BY, PERSON
from faircall.datasets.editing import field_of
from faircall.review.verdicts import Verdicts

GROUPS = {
    "contradiction": "Contradictions",
    "disagreement": "Disagreements",
    "unstable": "Unstable",
    "unlabelled": "Unlabelled",
    "rest": "Other labelled",
    "reviewed": "Reviewed before",
}


def by_a_person(case: Case) -> bool:
    return case.expected is not None and field_of(case, LABELLED_BY) == PERSON


def usual_verdict(trials: Sequence[Trial]) -> Verdict | None:
    """The verdict that most repeats gave."""
    verdicts = [trial.verdict for trial in trials if trial.verdict is not None]
    votes = Counter(verdict.answer for verdict in verdicts)
    return max(verdicts, key=lambda verdict: votes[verdict.answer], default=None)


def sureness(definition: Definition, case: Case, verdict: Verdict) -> float | None:
    """The verdict's probability. For flags, that of the surest call that the label disputes,
    or of the least sure one where it disputes none."""
    if definition.shape != "flags" or not verdict.probabilities:
        return verdict.confidence
    given = verdict.labels
    calls = {flag: p if flag in given else 1 - p for flag, p in verdict.probabilities.items()}
    disputed = {*case.expected} ^ {*given} if isinstance(case.expected, tuple) else set()
    return max((calls[flag] for flag in disputed & calls.keys()), default=min(calls.values()))


def ranked(definition: Definition, cases: Sequence[Case], verdicts: Verdicts) -> dict[str, str]:
    """Each case's id with its group, the most useful first."""
    contradicted = audit(definition, cases).contradicted
    first_seen: dict[str, int] = {}

    def rank(case: Case) -> tuple[str, float, float]:
        if contradicted and case.fingerprint in contradicted:
            return "contradiction", first_seen.setdefault(case.fingerprint, len(first_seen)), 0
        if by_a_person(case):
            return "reviewed", 0, 0
        trials = verdicts.of(case)
        if (verdict := usual_verdict(trials)) is None:
            return ("unlabelled" if case.expected is None else "rest"), 2, 0
        sure = sureness(definition, case, verdict) or 0
        if len({t.verdict.answer for t in trials if t.verdict is not None}) > 1:
            return "unstable", sure, 0
        if case.expected is None:
            return "unlabelled", sure, 0
        if is_right(definition, case, verdict.answer):
            return "rest", sure, 0
        is_point = isinstance(case.expected, int | float)
        gap = abs(case.expected - (verdict.score or 0)) if is_point else 0  # type: ignore[operator]
        return "disagreement", -gap, -sure

    ranks = {case.id: rank(case) for case in cases}
    order = {group: place for place, group in enumerate(GROUPS)}
    ids = sorted(ranks, key=lambda name: (order[ranks[name][0]], ranks[name][1:]))
    return {name: ranks[name][0] for name in ids}
