"""Make the inputs of a ranker or criterion from mined turns, and add its verdicts to them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Answer, Case
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import InputError
from faircall.core.messages import Tool
from faircall.core.verdict import Trial
from faircall.datasets.case_fields import LABELLED_BY
from faircall.importers import web_search
from faircall.mine.temp_table import TempTable
from faircall.mine.turns import LoggedTurn
from faircall.pipeline.decision import Decision

_CALL_EXTRAS = ("call_expected", "search_expected", web_search.EXPECTED)
_SOURCES = {"task": "input", "query": "input", "question": "input", "call": "calls"}
_SOURCES |= dict.fromkeys(("submission", "response", "answer", "output"), "reply")
_TURNS_SHOWN = 10
_LONGEST_TURN, _LONGEST_RESULT, _LONGEST_INPUT = 600, 200, 6_000


@dataclass
class RankerCases:
    """The turns as `definition` sees them. Those that lack one of its inputs are left out."""

    definition: Decision
    turns: TempTable[LoggedTurn]
    tool: Tool

    def __iter__(self) -> Iterator[Case]:
        return filter(None, (self._case(turn.case) for turn in self.turns.scan()))

    def _case(self, case: Case) -> Case | None:
        inputs = {}
        for name in self.definition.inputs:
            if name == "tool":
                inputs[name] = f"{self.tool.name}: {self.tool.description}".removesuffix(": ")
                continue
            value = case.field(name)
            if value is None:
                alone = {*self.definition.inputs} <= {name, "tool"} and name != "reply"
                value = case.field(_SOURCES.get(name, "input" if alone else name))
            if value is None:
                return None
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            inputs[name] = _clipped(text, _LONGEST_INPUT)
        context = tuple(
            replace(
                turn,
                content=_clipped(
                    turn.content, _LONGEST_RESULT if turn.role == "tool" else _LONGEST_TURN
                ),
            )
            for turn in case.context[-_TURNS_SHOWN:]
        )
        return Case(id=case.id, inputs=inputs, context=context)


def _clipped(text: str, limit: int) -> str:
    """Both ends of a long text: a question tends to stand at one of them."""
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"


def check_ranker(ranker: Definition) -> None:
    if not ranker.shape.points:
        raise InputError(
            f"{ranker.name} cannot rank: a ranker is a `scale`, on which high means a call. "
            "`faircall init ranker` copies one to edit."
        )


def ranked(case: Case, trial: Trial, ranker: Definition, tool: str) -> Case:
    """`case` with the ranker's label; after an error, with no label."""
    verdict = trial.verdict
    if verdict is None:
        assert trial.error is not None
        return replace(case, metadata={"rank_error": trial.error.message} | case.metadata)
    assert verdict.score is not None
    extras = dict(verdict.extras)
    found = [extras.pop(name) for name in _CALL_EXTRAS if name in extras]
    call = (
        found[0] if found else 2 * verdict.score > ranker.shape.points[0] + ranker.shape.points[-1]
    )
    ask = extras.pop(web_search.FOLLOW_UP, False)
    expected = (tool if call else ASK if ask else ANSWER,)
    also_ok: tuple[Answer, ...] = ((ASK,),) if call and ask else ()
    about: dict[str, Any] = {"score": verdict.score, "reason": verdict.reason}
    about |= {LABELLED_BY: ranker.model.name, "ranker_said": label_words(expected, also_ok)}
    return replace(
        case, expected=expected, also_ok=also_ok, metadata=about | case.metadata | extras
    )


def label_words(expected: Answer | None, also_ok: tuple[Answer, ...]) -> str:
    """A whole label as text, so that a person's later change to it can be told."""
    answers = (answer for answer in (expected, *also_ok) if isinstance(answer, tuple))
    return " or ".join(", ".join(answer) for answer in answers)


def criterion_columns(criterion: Definition) -> list[str]:
    endings = ("", "_reason", "_by", "_error", *(f"_{extra}" for extra in criterion.extras))
    return [criterion.name + ending for ending in endings]


def scored(case: Case, trial: Trial, criterion: Definition) -> Case:
    """`case` with a further criterion's columns."""
    verdict = trial.verdict
    if verdict is None:
        values: list[Any] = [None, None, None, trial.error and trial.error.message]
    else:
        answer = criterion.shape.written(verdict.answer)
        values = [answer, verdict.reason, criterion.model.name, None]
        values += [verdict.extras.get(extra) for extra in criterion.extras]
    columns = zip(criterion_columns(criterion), values, strict=False)
    return replace(case, metadata=case.metadata | {k: v for k, v in columns if v is not None})
