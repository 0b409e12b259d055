"""Differences between two sets of verdicts on the same cases."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from faircall.core.definition import Definition
from faircall.metrics.intervals import draw_interval
from faircall.metrics.measures import Measure, measures
from faircall.metrics.quality import bootstrap, defined
from faircall.metrics.tally import Floats, Sample

_LARGEST_EXACT = 20_000
_SHUFFLES = 3999
_MOST_GROUPS = 500
_ADDITIVE = ("accuracy", "mae", "within_one")


class Difference(Struct, frozen=True):
    before: float | None
    after: float | None
    difference: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Pair:
    """Two samples whose groups are numbered alike, over one list of cells."""

    definition: Definition
    before: Sample
    after: Sample

    @classmethod
    def of(cls, definition: Definition, before: Sample, after: Sample) -> "Pair":
        cells = [*before.cells, *after.cells]
        moved = replace(after, cells=cells, cell=after.cell + len(before.cells))
        return cls(definition, replace(before, cells=cells), moved)

    def differences(self) -> dict[str, Difference]:
        samples = [self.before, self.after]
        found, totals, blocks = bootstrap(self.definition, samples)
        points = {name: [defined(v) for v in measure(totals)] for name, measure in found.items()}
        draws: dict[str, list[Floats]] = {n: [] for n in found if None not in points[n]}
        for first, second in blocks if draws else ():
            for name, drawn in draws.items():
                drawn.append(found[name](second) - found[name](first))
        differences = {}
        for name, (before, after) in points.items():
            if before is None or after is None:
                differences[name] = Difference(before, after, None, None, None)
                continue
            groups = int(np.any([s.by_group(found[name].among) for s in samples], axis=0).sum())
            # Sums in another order differ in their last digits, which is no difference.
            gap = after - before if abs(after - before) > 1e-12 else 0.0
            ends = draw_interval(gap, np.concatenate(draws[name]), groups)
            low, high = ends or (None, None)
            differences[name] = Difference(before, after, gap, low, high)
        return differences

    def p_value(self, metric: str) -> float:
        """Two-sided, from swapping the sides of whole groups. For accuracy on ungrouped cases
        this is McNemar's exact test."""
        measure = measures(self.definition, self.before.cells)[metric]
        if measure.each is None or metric not in _ADDITIVE:
            sizes = np.abs(self._permuted([measure])[0])
            # An undefined swap counts against the finding.
            return float((~(sizes < sizes[0] - 1e-12)).mean())
        return sign_test(self.after.by_group(measure.each) - self.before.by_group(measure.each))

    def p_values_of_falls(self, metrics: list[str]) -> dict[str, float]:
        """One-sided p-values that each metric fell, adjusted for testing them all.

        This is Westfall and Young's min-p method. Unlike Bonferroni's, it spends nothing on
        labels that did not change or are too rare to show a fall.
        """
        every = measures(self.definition, self.before.cells)
        gaps = np.nan_to_num(self._permuted([every[name] for name in metrics]), nan=-np.inf)
        ranks = np.array([np.searchsorted(np.sort(row), row + 1e-12, "right") for row in gaps])
        adjusted = (ranks.min(axis=0) <= ranks[:, :1]).mean(axis=1)
        return dict(zip(metrics, adjusted.tolist(), strict=True))

    def _permuted(self, tested: list[Measure]) -> Floats:
        """A row for each measure: its observed difference, then that under each random swap.

        Counting the observed one among the swaps keeps a test's level exact.
        """
        groups, width = min(self.before.group_count, _MOST_GROUPS), len(self.before.cells)
        before, after = (
            np.bincount(side.group % groups * width + side.cell, side.weight, groups * width)
            .reshape(groups, width)
            .astype(np.float64)
            for side in (self.before, self.after)
        )
        swaps = np.random.default_rng(0).integers(0, 2, (_SHUFFLES + 1, groups)).astype(np.float64)
        swaps[0] = 0
        gaps = []
        for block in np.array_split(swaps, 20):
            moved = block @ (after - before)
            first, second = before.sum(axis=0) + moved, after.sum(axis=0) - moved
            gaps.append([measure(second) - measure(first) for measure in tested])
        return np.concatenate(gaps, axis=1)


def sign_test(gaps: Floats) -> float:
    """The chance of a sum at least this far from zero, if each gap's sign were a coin toss."""
    gaps = gaps[np.abs(gaps) > 1e-9]
    if not len(gaps):
        return 1.0
    steps = np.rint(gaps * 60).astype(np.int64)  # Repeats give halves, thirds and so on.
    steps //= max(int(np.gcd.reduce(steps)), 1)
    reach = int(np.abs(steps).sum())
    if reach > _LARGEST_EXACT:
        return math.erfc(abs(float(gaps.sum())) / math.sqrt(2 * float(gaps @ gaps)))
    chances = np.ones(1)
    for size, count in Counter(np.abs(steps[steps != 0]).tolist()).items():
        heads = np.arange(1, count + 1)
        logs = np.concatenate([[0.0], np.cumsum(np.log((count + 1 - heads) / heads))])
        spread = np.zeros(size * count + 1)
        spread[::size] = np.exp(logs - count * math.log(2))
        chances = np.convolve(chances, spread)
    sums = 2 * np.arange(reach + 1) - reach
    return min(1.0, float(chances[np.abs(sums) >= abs(int(steps.sum()))].sum()))
