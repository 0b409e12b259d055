"""What flags and tools share: an answer is the set of labels that fired, and may be empty."""

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from faircall.core.case import Answer, Case, Labels
from faircall.core.errors import InputError
from faircall.core.messages import Token, Tool
from faircall.core.spelling import find_label, truth
from faircall.core.verdict import Verdict
from faircall.shapes.probabilities import distributions
from faircall.shapes.prompt import Prompt
from faircall.shapes.question import Field, Question, boolean
from faircall.shapes.shape import Option, Shape, Thresholds, not_a_label, quoted

if TYPE_CHECKING:
    from faircall.metrics.tally import Cell


_BOOLEANS = {"true": "true", "false": "false"}


class _Checklist(Question):
    """Asks for true or false under each flag's name."""

    heading, stock_reason = "The rules:", "No rule applies."

    def fields(self) -> list[Field]:
        hint = "<true if this rule applies, else false>"
        return [Field(name, {"type": "boolean"}, hint) for name in self.shape.model_labels]

    def values(self, answer: Answer) -> dict[str, Any]:
        return {name: name in self.shape.labels_of(answer) for name in self.shape.model_labels}

    def alternatives(self) -> int:
        return 5

    def labelled(
        self, found: dict[str, Any], tokens: list[Token] | None
    ) -> tuple[Answer, dict[str, float]]:
        flags = self.shape.model_labels
        seen = distributions(tokens, dict.fromkeys(flags, _BOOLEANS))
        raised = tuple(sorted(name for name in flags if boolean(found, name)))
        return raised, {name: each["true"] for name, each in seen.items()}


class MultiLabel(Shape):
    prompt: ClassVar[type[Prompt]] = _Checklist
    multi_label = True
    headline = ("f1", "precision", "recall", "accuracy")

    def offered(self, tools: tuple[Tool, ...] | None) -> dict[str, str]:
        """The labels that can fire in a case with these tools of its own."""
        return self.labels

    def read(self, value: Any, tools: tuple[Tool, ...] | None = None) -> Answer:
        names = self.offered(tools)
        known = [*names, *self.fallbacks]
        if isinstance(value, dict):
            if unclear := [v for v in value.values() if truth(v) is None]:
                raise not_a_label(unclear[0], ["true", "false"])
            value = [name for name, raised in value.items() if truth(raised)]
        elif not isinstance(value, list | tuple | set | frozenset):
            value = self.named_in(str(value).strip(), names)
        labels = set()
        for item in value:
            if (label := find_label(item, known)) is None:
                either = ["true", "false", *known[1:]] if len(names) == 1 else [*known, "none"]
                raise not_a_label(item, either)
            labels.add(label)
        if len(labels) > 1 and labels & {*self.fallbacks}:
            raise InputError(f'mixes outcomes: {quoted(value)}. Keep one; put others in "also_ok".')
        return tuple(sorted(labels))

    def named_in(self, text: str, names: Collection[str]) -> Collection[str]:
        """The labels in one cell of text, as it spells them."""
        if find_label(text, [*names, *self.fallbacks]):
            return [text]
        if truth(text) is False or text.casefold() in ("none", "", "[]"):
            return []
        if truth(text) and len(names) == 1:
            return names
        parts = [part.strip(" \"'") for part in re.split(r"[,;|\n]", text.strip("[]"))]
        return [part for part in parts if part] or [text]

    def written(self, answer: Answer | None) -> Any:
        return None if answer is None else list(self.labels_of(answer))

    def options(self, case: Case) -> list[Option]:
        flags = [option._replace(joins=len(self.labels) > 1) for option in super().options(case)]
        return [*flags, Option((), "No flag applies.")]

    def confidence(self, labels: Labels, probabilities: dict[str, float]) -> float:
        likeliest = max(probabilities.values(), default=0.0)
        return likeliest if self.fired(labels) else 1 - likeliest

    def thresholded(self, verdict: Verdict, thresholds: Thresholds) -> Verdict:
        if not thresholds or not (probabilities := verdict.probabilities):
            return verdict
        known = thresholds.keys() & probabilities.keys()
        raised = {name for name in known if probabilities[name] >= thresholds[name]}
        labels = self.verdict(tuple(sorted(raised | (set(verdict.labels) - known)))).labels
        return self.with_probabilities(replace(verdict, labels=labels), probabilities)

    def merged(self, verdicts: Sequence[Verdict]) -> Verdict:
        verdict = super().merged(verdicts)
        fired = tuple(sorted({label for each in verdicts for label in self.fired(each.labels)}))
        verdict = replace(
            verdict, labels=self.verdict(fired or verdict.labels).labels, probabilities=None
        )
        given = [each.probabilities for each in verdicts if each.probabilities]
        if len(given) < len(verdicts):
            return replace(verdict, confidence=None)
        highest = {label: max(each.get(label, 0.0) for each in given) for label in given[0]}
        return self.with_probabilities(verdict, highest)

    def possible_mistakes(self, cells: "Sequence[Cell]") -> list[tuple[Answer, Answer, float]]:
        met = {label for cell in cells if cell.wanted for label in self.fired(cell.wanted)}
        names = [*self.labels] or sorted(met)
        return [each for x in names for each in (((), (x,), 1.0), ((x,), (), 1.0))]

    def categories(self, cells: "Sequence[Cell]") -> list[str]:
        return ["flagged", "clean"]

    def category(self, answer: Answer) -> str:
        return "flagged" if self.triggered(answer) else "clean"
