"""Order cases for review, with the likeliest label errors first."""

from collections import Counter
from collections.abc import Sequence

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
        sure = definition.shape.sureness(case, verdict) or 0
        if len({t.verdict.answer for t in trials if t.verdict is not None}) > 1:
            return "unstable", sure, 0
        if case.expected is None:
            return "unlabelled", sure, 0
        if definition.shape.is_right(case, verdict.answer):
            return "rest", sure, 0
        gap = definition.shape.distance(case.expected, verdict.answer)
        return "disagreement", -gap, -sure

    ranks = {case.id: rank(case) for case in cases}
    order = {group: place for place, group in enumerate(GROUPS)}
    ids = sorted(ranks, key=lambda name: (order[ranks[name][0]], ranks[name][1:]))
    return {name: ranks[name][0] for name in ids}
