"""A definition and its cases as the page shows them. Answers are a number or a list of labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from faircall.core.answers import is_right, shown
from faircall.core.case import Answer, Case, content_hash
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import excerpt
from faircall.core.verdict import Trial
from faircall.datasets.case_fields import LABELLED_BY
from faircall.datasets.editing import NOTE, field_of
from faircall.files.tables import column_key
from faircall.report.words import result
from faircall.review.queue import by_a_person, sureness, usual_verdict

_MOST_POINTS = 21


def version(case: Case) -> str:
    """Changes with anything that a decision made on the page rests on, or would replace."""
    return content_hash((case.fingerprint, case.expected, case.also_ok, field_of(case, NOTE)))


def glimpse(case: Case) -> str:
    return excerpt(" · ".join(case.inputs.values()))


def case_view(
    definition: Definition, case: Case, trials: Sequence[Trial], twins: Sequence[Case]
) -> dict[str, Any]:
    """`twins` are the other cases with the same text."""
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
        "twins": list(
            dict.fromkeys(
                shown(definition, twin.expected)
                for twin in twins
                if twin.expected not in (None, case.expected)
            )
        ),
        "options": _options(definition, case),
        "model": _model_view(definition, case, trials) if trials else None,
    }


def _options(definition: Definition, case: Case) -> list[dict[str, Any]]:
    """The answers to pick from. One that `joins` can be marked together with others."""

    def option(answer: Answer, meaning: str, *, joins: bool = False) -> dict[str, Any]:
        name = shown(definition, answer)
        return {"name": name, "meaning": meaning, "answer": answer, "joins": joins}

    labels = definition.labels
    if definition.shape == "scale":
        every = len(labels) <= _MOST_POINTS
        return [option(int(point), text) for point, text in labels.items() if every or text]
    if definition.shape == "tools" and case.tools is not None:
        labels = {tool.name: tool.description for tool in case.tools}
    joins = definition.fires and len(labels) > 1
    found = [option((name,), meaning, joins=joins) for name, meaning in labels.items()]
    if definition.shape == "tools":
        found.append(option((ASK,), "Ask a follow-up question first."))
        found.append(option((ANSWER,), "Answer without a tool."))
        found.append(option((), "Either ask or answer."))
    elif definition.shape == "flags":
        found.append(option((), "No flag applies."))
    return found


def _model_view(definition: Definition, case: Case, trials: Sequence[Trial]) -> dict[str, Any]:
    if (verdict := usual_verdict(trials)) is None:
        return {"answer": None, "error": trials[0].error and trials[0].error.message}
    votes = Counter(result(definition, trial) for trial in trials).most_common()
    return {
        "answer": verdict.answer,
        "right": is_right(definition, case, verdict.answer),
        "confidence": sureness(definition, case, verdict),
        "probabilities": list((verdict.probabilities or {}).items()),
        "reason": verdict.reason or (verdict.reply if definition.shape == "tools" else None),
        "calls": verdict.tool_calls,
        "votes": votes if len(votes) > 1 else [],
    }
