"""Check a set of cases for contradictory labels and other faults, before any model is called."""

from collections.abc import Iterable
from dataclasses import dataclass

from faircall.core.case import Answer, Case
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import excerpt
from faircall.importers.web_search import FOLLOW_UP

_MOST_NAMED = 5


@dataclass
class Audit:
    count: int
    labelled: int
    expects_questions: bool
    contradicted: set[str]
    """The fingerprints of texts that stand more than once, with different labels."""
    warnings: list[str]


def audit(definition: Definition, cases: Iterable[Case]) -> Audit:
    shape = definition.shape
    found = Audit(0, 0, False, set(), [])
    answers: dict[Answer, Answer] = {}
    first_label: dict[int, Answer] = {}
    blank = 0
    for case in cases:
        found.count += 1
        if not any(text.strip() for text in case.inputs.values()):
            blank += 1
        if case.expected is None:
            continue
        found.labelled += 1
        found.expects_questions |= _tells_ask_from_answer(case)
        answer, fingerprint = answers.setdefault(case.expected, case.expected), case.fingerprint
        earlier = first_label.setdefault(int(fingerprint, 16), answer)
        if earlier != answer and not shape.is_right(case, earlier):
            if fingerprint not in found.contradicted and len(found.contradicted) < _MOST_NAMED:
                found.warnings.append(
                    f'Contradictory duplicates: "{excerpt(case.text, 60)}" is labelled both '
                    f"{shape.shown(earlier)} and {shape.shown(answer)} ({case.id})."
                )
            found.contradicted.add(fingerprint)
    if (more := len(found.contradicted) - _MOST_NAMED) > 0:
        found.warnings.append(f"{more} more texts have contradictory duplicates.")
    if len(answers) == 1 and found.labelled > 1:
        found.warnings.append(
            f"Only one class: every label is {shape.shown(next(iter(answers)))}, "
            "so some figures are undefined, and a constant answer would score perfectly."
        )
    if blank:
        found.warnings.append(f"The input is empty in {blank} of the {found.count} cases.")
    found.expects_questions &= ASK in shape.fallbacks
    return found


def _tells_ask_from_answer(case: Case) -> bool:
    if (ASK,) in (case.expected, *case.also_ok):
        return True
    # The web-search tool's column is False throughout where nobody labelled follow-ups.
    return case.expected == (ANSWER,) and case.field(FOLLOW_UP) is None
