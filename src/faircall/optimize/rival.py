"""Whether a trained classifier would beat the best prompt."""

from faircall.core.errors import InputError
from faircall.evaluation.comparison import Comparison, compare
from faircall.evaluation.runner import Settings, execute
from faircall.optimize.improvement import Improvement, Improver

# What a classifier does not use, or could not give.
_DROPPED = dict.fromkeys(("cases", "examples", "cascade", "thresholds", "argument_judge"))


async def better_classifier(found: Improvement, improver: Improver) -> Comparison | None:
    """The best prompt against a classifier that is fitted on train and dev, if on test that is
    reliably better. Cases that no classifier can learn give None."""
    best = found.comparison.after
    if best.decision.backend.trainable or any(case.tools for case in improver.splits.test):
        return None
    try:
        learned = found.start.replace(model="learned", **_DROPPED)
        run = await execute(improver.test_job(learned), Settings())
    except InputError:
        return None
    metric = found.comparison.metric
    comparison = compare(best, run, metric=metric, watched=found.goal.watched(metric))
    return comparison if found.goal.is_met_by(comparison) else None
