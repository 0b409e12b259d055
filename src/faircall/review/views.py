"""A definition and its cases as the page shows them. Answers are a number or a list of labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from faircall.core.case import Case, column_key, content_hash
from faircall.core.definition import Definition
from faircall.core.errors import excerpt
from faircall.core.verdict import Trial
from faircall.datasets.case_fields import LABELLED_BY
from faircall.datasets.editing import NOTE, field_of
from faircall.report.words import result
from faircall.review.queue import by_a_person, usual_verdict


def version(case: Case) -> str:
    """Changes with anything that a decision made on the page rests on, or would replace."""
    return content_hash((case.fingerprint, case.expected, case.also_ok, field_of(case, NOTE)))


def preview(case: Case) -> str:
    return excerpt(" · ".join(case.inputs.values()))


def case_view(
    definition: Definition, case: Case, trials: Sequence[Trial], duplicates: Sequence[Case]
) -> dict[str, Any]:
    """`duplicates` are the other cases with the same text."""
    labels = dict.fromkeys(other.expected for other in duplicates)
    details = {"split": case.assigned_split, "group": case.group, **case.metadata}
    return {
        "id": case.id,
        "version": version(case),
        "inputs": list(case.inputs.items()),
        "context": [
            {"role": turn.role, "content": turn.content, "calls": turn.tool_calls}
            for turn in case.context
        ],
        "expected": case.expected,
        "also_ok": case.also_ok,
        "labelled_by": field_of(case, LABELLED_BY),
        "reviewed": by_a_person(case),
        "note": field_of(case, NOTE),
        "details": [
            (name, excerpt(str(value), 200))
            for name, value in details.items()
            if value not in (None, "") and column_key(name) not in (NOTE, LABELLED_BY)
        ],
        "conflicts": [definition.shape.shown(x) for x in labels if x not in (None, case.expected)],
        "options": [
            {"name": definition.shape.shown(o.answer), **o._asdict()}
            for o in definition.shape.options(case)
        ],
        "model": _model_view(definition, case, trials) if trials else None,
    }


def _model_view(definition: Definition, case: Case, trials: Sequence[Trial]) -> dict[str, Any]:
    if (verdict := usual_verdict(trials)) is None:
        return {"answer": None, "error": trials[0].error and trials[0].error.message}
    votes = Counter(result(definition, trial) for trial in trials).most_common()
    return {
        "answer": verdict.answer,
        "right": definition.shape.is_right(case, verdict.answer),
        "confidence": definition.shape.sureness(case, verdict),
        "probabilities": list((verdict.probabilities or {}).items()),
        "reason": verdict.reason or (verdict.reply if definition.shape.prompt.observed else None),
        "calls": verdict.tool_calls,
        "votes": votes if len(votes) > 1 else [],
    }
