"""Metrics of scores: error, bias, weighted kappa and rank correlation."""

from collections.abc import Callable, Sequence

import numpy as np

from faircall.metrics.measures import Measure, Share, Smooth, column, mean, ratio
from faircall.metrics.tally import Cell, Floats


def ordinal_measures(cells: Sequence[Cell]) -> dict[str, Measure]:
    labelled = column(cell.wanted is not None for cell in cells)
    actual = np.array([cell.actual for cell in cells], dtype=np.float64)
    wanted = np.array([cell.wanted or 0 for cell in cells], dtype=np.float64)
    gap = actual - wanted
    ranked = column(c.actual if c.mean is None else c.mean for c in cells)  # type: ignore[misc]
    found: dict[str, Measure] = {
        "mean": mean(actual, np.ones_like(actual)),
        "mae": mean(np.abs(gap), labelled),
        "bias": mean(gap, labelled),
        "within_one": Share((np.abs(gap) <= 1 + 1e-9) * labelled, labelled),
        "kappa": Smooth(lambda weights: _kappa(weights, wanted, actual), labelled),
        "spearman": Smooth(_spearman(wanted, ranked), labelled),
    }
    if any(cell.mean is not None for cell in cells):
        found["score_spearman"] = Smooth(_spearman(wanted, actual), labelled)
    return found


def _kappa(weights: Floats, wanted: Floats, actual: Floats) -> Floats:
    """Quadratic-weighted kappa, in a form that also takes fractional labels."""
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    by_chance = shares @ (wanted**2 + actual**2) - 2 * (shares @ wanted) * (shares @ actual)
    return 1 - ratio(shares @ (wanted - actual) ** 2, np.where(by_chance > 1e-9, by_chance, 0))


def _spearman(first: Floats, second: Floats) -> Callable[[Floats], Floats]:
    def ranker(values: Floats) -> Callable[[Floats], Floats]:
        order = np.argsort(values, kind="stable")
        _, starts = np.unique(values[order], return_index=True)
        tie = np.unique(values, return_inverse=True)[1]

        def centred_ranks(shares: Floats) -> Floats:
            tied = np.add.reduceat(shares[:, order], starts, axis=1)
            ranks: Floats = (np.cumsum(tied, axis=1) - tied / 2 - 0.5)[:, tie]
            return ranks

        return centred_ranks

    rank_first, rank_second = ranker(first), ranker(second)

    def correlation(weights: Floats) -> Floats:
        if not weights.size:
            return np.full(len(weights), np.nan)
        shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        x, y = rank_first(shares), rank_second(shares)
        spread = np.sqrt((shares * x * x).sum(axis=1) * (shares * y * y).sum(axis=1))
        return ratio((shares * x * y).sum(axis=1), spread)

    return correlation
