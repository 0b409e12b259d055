"""Thresholds fitted to a model's probabilities. This takes no model calls."""

from msgspec.structs import replace

from faircall.core.verdict import LEARNED, Trial
from faircall.optimize.goal import Goal
from faircall.pipeline.decision import Decision

_FEWEST = 10


def fitted_thresholds(decision: Decision, trials: list[Trial], goal: Goal) -> dict[str, float]:
    """The thresholds that serve `goal` best on `trials`; empty if none beat having none.

    They are only a proposal: like any candidate, it is then scored through the pipeline.
    """
    shape = decision.shape
    tunable = [t for t in trials if is_tunable(decision, t)]
    # Thresholds do not reach what a cascade's classifier or a pattern decides.
    fixed = [t for t in trials if t.verdict is not None and not is_tunable(decision, t)]
    by_model = sum(t.verdict is None or t.verdict.decided_by != LEARNED for t in trials)
    if len(tunable) < max(_FEWEST, by_model / 2):
        return {}

    def rank(thresholds: dict[str, float]) -> tuple[float, ...]:
        again = [
            replace(t, verdict=shape.thresholded(t.verdict, thresholds))
            for t in tunable
            if t.verdict is not None
        ]
        return goal.rank(decision, [*fixed, *again])

    return shape.tune(tunable, rank)


def is_tunable(decision: Decision, trial: Trial) -> bool:
    verdict = trial.verdict
    if verdict is None or "thresholds" not in decision.shape.settings:
        return False
    return bool(verdict.probabilities) and verdict.decided_by != LEARNED
