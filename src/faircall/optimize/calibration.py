"""Thresholds fitted to a model's probabilities. This takes no model calls."""

import numpy as np
from msgspec.structs import replace

from faircall.core.verdict import Trial
from faircall.optimize.evaluator import with_thresholds
from faircall.optimize.goal import Goal
from faircall.pipeline.decision import Decision

_GRID = (0.01, 0.03, 0.05, *(n / 10 for n in range(1, 10)), 0.15, 0.25, 0.85, 0.95, 0.97, 0.99)
_FEWEST = 10


def fitted_thresholds(decision: Decision, trials: list[Trial], goal: Goal) -> dict[str, float]:
    """The thresholds that serve `goal` best on `trials`; empty if none beat having none."""
    usable = [t for t in trials if t.verdict is not None and t.verdict.probabilities]
    if decision.shape == "tools" or len(usable) < max(_FEWEST, len(trials) / 2):
        return {}

    def rank(thresholds: dict[str, float]) -> tuple[float, ...]:
        return goal.rank(
            decision, with_thresholds(replace(decision, thresholds=thresholds), usable)
        )

    if decision.shape == "scale":
        return max([{}, *_scale_cuts(decision, usable)], key=rank)
    usual = 0.5 if decision.shape == "flags" else 1 / len(decision.labels)
    # Nearest the usual value first, so that a tie moves a threshold as little as possible.
    grid = sorted(_GRID, key=lambda bound: abs(bound - usual))
    names = [name for name in decision.labels if name not in decision.patterns]
    best: dict[str, float] = {}
    if decision.shape == "flags":
        best = max([best, *(dict.fromkeys(names, bound) for bound in grid)], key=rank)
    for name in names:
        best = max([best, *(best | {name: bound} for bound in grid)], key=rank)
    return best


def _scale_cuts(decision: Decision, trials: list[Trial]) -> list[dict[str, float]]:
    """Three families with little to overfit: round the mean, stretch it, or match the shares."""
    means = np.array([t.verdict.mean for t in trials if t.verdict is not None], dtype=np.float64)
    wanted = np.array([t.case.expected for t in trials], dtype=np.float64)
    edges = np.array(decision.points[1:]) - 0.5
    families = [edges, np.quantile(means, [(wanted < edge).mean() for edge in edges])]
    if wanted.std() > 0:
        families.insert(1, means.mean() + (edges - wanted.mean()) * means.std() / wanted.std())
    names = list(decision.labels)[1:]
    return [dict(zip(names, cuts.round(2).tolist(), strict=True)) for cuts in families]
