"""`tools`: which tools a model calls while it does its normal job."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from faircall.core.case import Answer, Case
from faircall.core.definition import ANSWER, ASK, Definition, Strict
from faircall.core.errors import InputError
from faircall.core.messages import Tool
from faircall.shapes.multi_label import MultiLabel
from faircall.shapes.observation import Observation
from faircall.shapes.shape import Option

if TYPE_CHECKING:
    from faircall.metrics.tally import Cell

CALL, NO_CALL, WRONG_TOOL = "call", "no call", "wrong tool"


class ToolEntry(Strict, frozen=True):
    description: str = ""
    parameters: dict[str, Any] | None = None


class Tools(MultiLabel):
    """Tools that the model may call while it does its normal job. None is executed."""

    key = "tools"
    entries = dict[str, str | ToolEntry | None] | list[dict[str, Any]]
    fewest = 0
    settings = ("follow_up", "argument_judge")
    prompt = Observation
    fallbacks = (ASK, ANSWER)
    rate, noun, accuracy_title, nothing = "call_rate", "outcome", "Success rate", NO_CALL

    def parse(self, entries: tuple[Tool, ...]) -> dict[str, str]:
        self.tools = entries
        if taken := {tool.name for tool in entries} & {*self.fallbacks}:
            raise InputError(f'"{min(taken)}" names a reply without a call. Rename that tool.')
        return self.offered(entries)

    def check(self, definition: Definition) -> None:
        for number, example in enumerate(definition.examples, 1):
            if not isinstance(example.metadata.get("arguments", {}), dict):
                raise InputError(
                    f'example {number}: "arguments" must be a mapping, such as {{query: weather}}.'
                )

    def reworded(self, entries: Any, label: str, meaning: str) -> Any:
        by_name = {
            t.name: {"description": t.description, "parameters": t.parameters} for t in self.tools
        }
        return super().reworded(by_name, label, meaning)

    def offered(self, tools: tuple[Tool, ...] | None) -> dict[str, str]:
        return self.labels if tools is None else {tool.name: tool.description for tool in tools}

    def written(self, answer: Answer | None) -> Any:
        if answer is None:
            return None
        labels = self.labels_of(answer)
        return list(labels) if len(labels) > 1 else labels[0] if labels else False

    def options(self, case: Case) -> list[Option]:
        tools = self.offered(case.tools)
        return [
            *(Option((name,), meaning, len(tools) > 1) for name, meaning in tools.items()),
            Option((ASK,), "Ask a follow-up question first."),
            Option((ANSWER,), "Answer without a tool."),
            Option((), "Either ask or answer."),
        ]

    def agree(self, wanted: Answer, actual: Answer) -> bool:
        # "No call" covers both a question and an answer.
        return wanted == actual if wanted and actual else self.same_effect(wanted, actual)

    def same_effect(self, wanted: Answer, actual: Answer) -> bool:
        return self.fired(wanted) == self.fired(actual)

    def scored_labels(self, cells: "Sequence[Cell]") -> list[str]:
        told_apart = ASK in self.categories(cells)
        return [x for x in super().scored_labels(cells) if told_apart or x not in self.fallbacks]

    def tally(self, wanted: Answer, actual: Answer, label: str | None) -> tuple[bool, ...]:
        if label in self.fallbacks and () in (wanted, actual):
            return False, False, False, False  # One side does not say which of the two it was.
        if label is None and self._is_wrong_tool(wanted, actual):
            return False, True, False, True  # A call that was not wanted, in place of one that was.
        return super().tally(wanted, actual, label)

    def _is_wrong_tool(self, wanted: Answer, actual: Answer) -> bool:
        due, given = self.triggered(wanted), self.triggered(actual)
        return bool(due and given) and due != given

    def categories(self, cells: "Sequence[Cell]") -> list[str]:
        told_apart = any(cell.actual in ((ASK,), (ANSWER,)) for cell in cells)
        return [CALL, ASK, ANSWER] if told_apart else [CALL, NO_CALL]

    def place(self, cell: "Cell", categories: Collection[str]) -> tuple[str | None, str]:
        if cell.wanted is not None and self._is_wrong_tool(cell.wanted, cell.actual):
            return CALL, WRONG_TOOL
        row, column = super().place(cell, categories)
        return NO_CALL if row in self.fallbacks and row not in categories else row, column

    def category(self, answer: Answer) -> str:
        return CALL if self.fired(answer) else self.shown(answer)
