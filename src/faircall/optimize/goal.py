"""What a search maximises."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Trial
from faircall.evaluation.comparison import Comparison
from faircall.metrics.measures import direction, measures
from faircall.metrics.quality import values
from faircall.metrics.tally import cell_of


@dataclass(frozen=True)
class Goal:
    metric: str
    min_precision: float | None = None

    @classmethod
    def of(cls, definition: Definition, metric: str | None, min_precision: float | None) -> "Goal":
        usual = definition.shape.headline[0]
        goal = cls(metric or (usual if min_precision is None else "recall"), min_precision)
        names = [n for n in measures(definition, []) if direction(definition, n) and n != "mean"]
        if goal.metric not in names:
            raise InputError(f'"{goal.metric}" is not a goal here. Use {listing(names[:12])}.')
        if min_precision is not None and (
            goal.floor_metric not in names or not 0 < min_precision <= 1
        ):
            raise InputError("A floor of precision is above 0 and at most 1, and not for a scale.")
        return goal

    @property
    def floor_metric(self) -> str:
        label, dot, _ = self.metric.rpartition(".")
        return f"{label}{dot}precision"

    def __str__(self) -> str:
        floor = "" if self.min_precision is None else f" at precision >= {self.min_precision:g}"
        return self.metric + floor

    def figures(self, definition: Definition, trials: Iterable[Trial]) -> dict[str, float | None]:
        cells = Counter(cell_of(definition, t) for t in trials if t.verdict is not None)
        return values(definition, list(cells), np.array(list(cells.values()), dtype=np.float64))

    def rank(self, definition: Definition, trials: Iterable[Trial]) -> tuple[float, float, float]:
        """Higher is better: the floor comes first, then the metric; accuracy breaks ties."""
        found = self.figures(definition, trials)
        shortfall = 0.0
        if self.min_precision is not None:
            shortfall = min(0.0, (found[self.floor_metric] or 0.0) - self.min_precision)
        if (value := found.get(self.metric)) is None:
            return shortfall, float("-inf"), found["accuracy"] or 0.0
        signed = value * direction(definition, self.metric)
        return shortfall, round(signed, 9), found["accuracy"] or 0.0

    def deciding_metric(self, before: dict[str, float | None]) -> str:
        """From a start below the floor, the gain to show is in precision."""
        below = self.min_precision and (before[self.floor_metric] or 0.0) < self.min_precision
        return self.floor_metric if below else self.metric

    def watched(self, deciding: str) -> tuple[str, ...]:
        """What must not reliably fall. A search may trade precision for recall, but not lose a
        label; under a floor, the user has said which of the two to give up."""
        if self.min_precision is None:
            return "f1", "kappa"
        return () if deciding == self.floor_metric else ("recall",)

    def is_met_by(self, comparison: Comparison) -> bool:
        if self.min_precision is not None:
            precision = comparison.metrics[self.floor_metric].after
            if precision is None or precision < self.min_precision:
                return False
        return comparison.verdict == "better"
