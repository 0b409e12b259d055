"""Have a model label cases, for the classifier to learn from."""

from collections.abc import Sequence

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.errors import DecisionError
from faircall.core.loop import wait_for
from faircall.evaluation.job import Job
from faircall.evaluation.runner import Settings, execute
from faircall.pipeline.decision import Decision


def label_cases(decision: Decision, settings: Settings, cases: Sequence[Case]) -> list[Case]:
    """The cases that got a verdict, labelled with it. Raises DecisionError if most got none."""
    # The classifier must not learn from its own verdicts.
    labeller = decision.replace(cascade=None) if decision.cascade else decision
    run = wait_for(execute(Job(labeller, cases, scored=False), settings))
    if run.header.stopped or run.error_count * 2 > run.count:
        error = next(trial.error for trial in run.trials if trial.error)
        raise DecisionError(
            error.kind,
            f"No verdict for {run.error_count:,} of {run.count:,} cases, so nothing was saved. "
            f"{run.header.stopped or error.message}",
        )
    return [replace(t.case, expected=t.verdict.answer) for t in run.trials if t.verdict is not None]
