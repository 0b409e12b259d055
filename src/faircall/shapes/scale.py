"""`scale`: a Likert score."""

import math
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from faircall.core.case import Answer, Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.core.messages import Tool
from faircall.core.spelling import find_label, number
from faircall.core.verdict import Trial, Verdict
from faircall.shapes.question import Field, Question
from faircall.shapes.shape import Option, Rank, Shape, Thresholds, confusions, quoted

if TYPE_CHECKING:
    from faircall.metrics.measures import Measure
    from faircall.metrics.tally import Cell

_MOST_POINTS, _LONGEST_ENUM, _MOST_OPTIONS = 10_001, 250, 21


class _Rating(Question):
    """Asks for a number, or for one of `words` where they are used."""

    heading, default_key = "The scale:", "score"

    def meanings(self) -> dict[str, str]:
        return {name: text for name, text in super().meanings().items() if text or self.words}

    def fields(self) -> list[Field]:
        if self.words:
            return super().fields()
        points = self.shape.points
        listed = {"enum": list(points)} if len(points) <= _LONGEST_ENUM else {}
        hint = f"<a whole number from {points[0]} to {points[-1]}>"
        return [Field(self.key, {"type": "integer", **listed}, hint)]

    def values(self, answer: Answer) -> dict[str, Any]:
        return super().values(answer) if self.words else {self.key: round(cast(float, answer))}

    def answer(self, value: Any) -> Answer:
        words, points = list(self.spelled.values()), self.shape.points
        word = find_label(value, words) if self.words else None
        point = number(value) if word is None else points[words.index(word)]
        if point is None or point != int(point) or int(point) not in points:
            raise InputError(
                f"gives a score that is not on the scale of {points[0]} to {points[-1]}"
            )
        return point


class Scale(Shape):
    """One whole number in a range. Describe at least the two ends."""

    key = "scale"
    entries = dict[str, str | None]
    schema = {"propertyNames": {"pattern": r"^[+-]?\d+$"}}
    settings = (*Shape.settings, "words")
    prompt = _Rating
    reason = True
    headline = ("kappa", "spearman", "mae", "within_one")
    compared_by, lower_is_better = "mae", ("mae",)
    accuracy_title = "Exact match"

    def parse(self, entries: Any) -> dict[str, str]:
        meanings = {}
        for name, meaning in super().parse(entries).items():
            if not re.fullmatch(r"[+-]?\d{1,9}", name.strip()):
                raise InputError(f'"scale" has the point "{name}". Use whole numbers, such as 1.')
            meanings[int(name)] = meaning
        self.points = range(min(meanings), max(meanings) + 1)
        if not 2 <= len(self.points) <= _MOST_POINTS:
            raise InputError(f'"scale" must have from 2 to {_MOST_POINTS:,} points.')
        return {str(point): meanings.get(point, "") for point in self.points}

    def check(self, definition: Definition) -> None:
        words = definition.words
        if words and not len(words) == len({word.casefold() for word in words}) == len(self.labels):
            raise InputError('"words" needs one different word for each point of a scale.')

    def uncovered(self, trained: Collection[str]) -> list[str]:
        # Scores between those seen come from the weighted mean, so not every point needs a case.
        return sorted(self.blocking, key=int) if self.blocking.isdisjoint(trained) else []

    def read(self, value: Any, tools: tuple[Tool, ...] | None = None) -> Answer:
        low, high = self.points[0], self.points[-1]
        point = value if type(value) is int else number(value)
        if point is None or not low <= point <= high:
            raise InputError(
                f"is {quoted(value)}, which is not on the scale. Use a number from {low} to {high}."
            )
        return int(point) if point == int(point) else point

    def written(self, answer: Answer | None) -> Any:
        return int(answer) if isinstance(answer, float) and answer.is_integer() else answer

    def shown(self, answer: Answer | None) -> str:
        return "" if answer is None else f"{answer:g}"

    def verdict(self, answer: Answer) -> Verdict:
        return Verdict(labels=self.labels_of(answer), score=round(cast(float, answer)))

    def options(self, case: Case) -> list[Option]:
        every = len(self.labels) <= _MOST_OPTIONS
        return [Option(int(point), text) for point, text in self.labels.items() if every or text]

    def agree(self, wanted: Answer, actual: Answer) -> bool:
        # A fractional label, such as a mean of several ratings, accepts its nearest points.
        return self.distance(wanted, actual) <= 0.5

    def distance(self, wanted: Answer, actual: Answer) -> float:
        return abs(cast(float, wanted) - cast(float, actual))

    def with_probabilities(self, verdict: Verdict, probabilities: dict[str, float]) -> Verdict:
        verdict = replace(verdict, mean=_mean(probabilities))
        return super().with_probabilities(verdict, probabilities)

    def predicted(self, probabilities: dict[str, float], thresholds: Thresholds) -> Answer:
        mean = _mean(probabilities)
        reached = [p for p in self.points[1:] if mean >= thresholds.get(str(p), p - 0.5)]
        return max(reached, default=self.points[0])

    def tune(self, trials: Sequence[Trial], rank: Rank) -> Thresholds:
        """Three families with little to overfit: round the mean, stretch it, or match shares."""
        import numpy as np

        means = np.array([t.verdict.mean for t in trials if t.verdict is not None], dtype=float)
        wanted = np.array([t.case.expected for t in trials], dtype=float)
        edges = np.array(self.points[1:]) - 0.5
        families = [edges, np.quantile(means, [(wanted < edge).mean() for edge in edges])]
        if wanted.std() > 0:
            families.insert(1, means.mean() + (edges - wanted.mean()) * means.std() / wanted.std())
        names = list(self.labels)[1:]
        found = [dict(zip(names, cuts.round(2).tolist(), strict=True)) for cuts in families]
        return max([Thresholds(), *found], key=rank)

    def policy(self) -> Collection[str]:
        guard, points = self.guard, self.points
        blocking = [
            str(point)
            for point in points
            if str(point) in (guard.block or ())
            or (guard.above is not None and point > guard.above)
            or (guard.below is not None and point < guard.below)
        ]
        if not 0 < len(blocking) < len(points):
            raise InputError(
                f"this guard would block {'every' if blocking else 'no'} score from {points[0]} to "
                f"{points[-1]}. Give a bound, such as `guard: {{below: {points[1]}}}` or "
                f"`guard: {{above: {points[-2]}}}`; the bound itself is allowed."
            )
        return blocking

    def measures(self, cells: "Sequence[Cell]") -> "dict[str, Measure]":
        from faircall.metrics.ordinal import ordinal_measures

        return ordinal_measures(cells)

    def range_of(self, metric: str) -> tuple[float, float]:
        low, high = self.points[0], self.points[-1]
        ranges = {"mean": (low, high), "mae": (0, high - low), "bias": (low - high, high - low)}
        return ranges.get(metric, (-1 if metric.endswith(("kappa", "spearman")) else 0, 1))

    def scored_labels(self, cells: "Sequence[Cell]") -> list[str]:
        return []

    def possible_mistakes(self, cells: "Sequence[Cell]") -> list[tuple[Answer, Answer, float]]:
        points = self.points
        pairs = confusions([*dict.fromkeys([*points[:: max(1, len(points) // 5)], points[-1]])])
        # A far miss moves a scale's metrics much more than a near one, and is less likely.
        nearest = min(self.distance(*pair) for pair in pairs)
        return [(*pair, nearest / self.distance(*pair)) for pair in pairs]

    def category(self, answer: Answer) -> str:
        return str(math.floor(cast(float, answer) + 0.5))


def _mean(probabilities: dict[str, float]) -> float:
    return round(sum(int(point) * p for point, p in probabilities.items()), 3)
