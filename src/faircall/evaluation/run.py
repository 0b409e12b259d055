"""A run: one decision over cases. Every figure is derived from its trials."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import msgspec

from faircall.core.verdict import Trial
from faircall.datasets.case_fields import case_record
from faircall.evaluation.totals import Slicer, Totals, outcome_of
from faircall.pipeline.decision import Decision
from faircall.store.store import Outcome, RunHeader, Store

if TYPE_CHECKING:
    from faircall.metrics.gates import Gate
    from faircall.metrics.quality import Metric, Quality


@dataclass(frozen=True)
class StoredTrials:
    """Trials read from the store as they are wanted, so that a run of any size fits in memory."""

    store: Store
    run: int

    def __iter__(self) -> Iterator[Trial]:
        return self.store.trials(self.run)

    def __len__(self) -> int:
        return self.store.trial_count(self.run)


@dataclass(eq=False, repr=False)
class Run:
    header: RunHeader
    decision: Decision
    trials: list[Trial] | StoredTrials
    """In the order of the cases, with a case's repeats together."""

    @cached_property
    def totals(self) -> Totals:
        return Totals(self.decision, self.trials)

    @property
    def id(self) -> str:
        return self.header.id

    @property
    def model(self) -> str:
        return self.header.model

    @property
    def notes(self) -> list[str]:
        return self.header.notes

    @property
    def from_file(self) -> bool:
        """Whether it was read from a results file, which holds neither its time nor its prompt."""
        return not self.header.started

    @property
    def count(self) -> int:
        """Trials: each case counts once for each repeat."""
        return self.totals.outcomes.total()

    @property
    def exact_match_count(self) -> int:
        return self.totals.outcomes["right"]

    @property
    def failure_count(self) -> int:
        return self.totals.outcomes["wrong"]

    @property
    def error_count(self) -> int:
        return self.totals.outcomes["error"]

    @property
    def percent_correct(self) -> float | None:
        """Right verdicts over labelled trials, so errors lower it. None if nothing was scored."""
        if not self.exact_match_count + self.failure_count:
            return None
        return round(100 * self.exact_match_count / self.totals.labelled, 2)

    @property
    def quality(self) -> "Quality":
        return self.totals.quality

    @property
    def metrics(self) -> "dict[str, Metric]":
        return self.quality.metrics

    @property
    def figures(self) -> dict[str, float | None]:
        """The figures that have no interval."""
        totals = self.totals
        return {
            "percent_correct": self.percent_correct,
            "average_latency": totals.latency.mean,
            "max_latency": totals.latency.largest,
            "average_prompt_token_count": totals.prompt_tokens.mean,
            "max_prompt_token_count": totals.prompt_tokens.largest,
        }

    @property
    def gates(self) -> "list[Gate]":
        """Each `require` line. None is met while any case lacks a verdict."""
        from faircall.metrics.gates import gates
        from faircall.metrics.quality import Metric

        plain = {name: Metric(v, v, v, self.count) for name, v in self.figures.items()}
        return gates(self.decision, self.metrics | plain, self.missing_count)

    @property
    def missing_count(self) -> int:
        """Errors, and the trials that an interrupted run never reached."""
        return self.error_count + max(0, self.header.planned - self.count)

    @property
    def passed(self) -> bool:
        return not self.missing_count and all(gate.met for gate in self.gates)

    @property
    def failures(self) -> list[Trial]:
        """The wrong verdicts."""
        return list(self.having("wrong"))

    @property
    def errors(self) -> list[Trial]:
        """The trials without a verdict."""
        return list(self.having("error"))

    def having(self, outcome: Outcome) -> Iterator[Trial]:
        if not self.totals.outcomes[outcome]:
            return iter(())
        if isinstance(self.trials, StoredTrials):
            return self.trials.store.trials(self.trials.run, outcome)
        return (t for t in self.trials if outcome_of(self.decision, t) == outcome)

    def by_case(self) -> Iterator[list[Trial]]:
        return (list(repeats) for _, repeats in groupby(self.trials, lambda trial: trial.case.id))

    def unstable(self) -> list[list[Trial]]:
        """The trials of each case whose repeats gave different verdicts."""
        return [
            trials
            for trials in (self.by_case() if self.header.repeat > 1 else ())
            if len({trial.verdict.answer for trial in trials if trial.verdict is not None}) > 1
        ]

    def slices(self, field: str) -> dict[str, Totals]:
        """Totals for each value of a field."""
        slicer = Slicer(field, (trial.case for trial in self.trials))
        found: dict[str, Totals] = defaultdict(lambda: Totals(self.decision))
        for trial in self.trials:
            found[slicer(trial.case)].add(trial)
        return {name: found[name] for name in slicer.order if name in found}

    def rows(self) -> Iterator[dict[str, Any]]:
        """A flat record for each trial, as `pandas.DataFrame(run.rows())` wants them."""
        return (trial_record(self.decision, trial) for trial in self.trials)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from faircall.report.html.page import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.decision.name} on {self.model}, {self.count} trials>"


RESULT_FIELDS = (
    *("outcome", "actual", "reason", "mean", "confidence", "probabilities", "extras"),
    *("tool_calls", "argument_score", "argument_reason", "reply", "decided_by", "latency"),
    *("input_tokens", "output_tokens", "cost", "cached", "repeat", "error_kind", "error"),
)


def trial_record(decision: Decision, trial: Trial) -> dict[str, Any]:
    """The case's own fields, so that results can be read back as cases, then the result's."""
    result: dict[str, Any] = {"outcome": outcome_of(decision, trial), "repeat": trial.repeat}
    if (verdict := trial.verdict) is not None:
        result |= msgspec.to_builtins(verdict) | msgspec.structs.asdict(verdict.usage)
        result |= {"actual": decision.shape.written(verdict.answer), "cached": verdict.cached}
    if (error := trial.error) is not None:
        result |= {"error_kind": error.kind, "error": error.message, "reply": error.reply}
    # A case's own field keeps its name; the result's then gets a prefix.
    record = case_record(decision, trial.case)
    given = {name: result[name] for name in RESULT_FIELDS if result.get(name) is not None}
    # Even an absent one, or the case's field would be read back as the result's.
    clashing = {f"model_{name}": given.pop(name, None) for name in RESULT_FIELDS if name in record}
    return record | given | clashing
