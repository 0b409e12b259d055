"""Whether a change helped: two runs, paired by case."""

import difflib
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from faircall.core.answers import is_right, written
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Trial
from faircall.evaluation.run import Run
from faircall.metrics.measures import DESCRIPTIVE, LOWER_IS_BETTER
from faircall.metrics.paired import Difference, Pair
from faircall.metrics.tally import Tally, cell_of
from faircall.pipeline.decision import Decision
from faircall.pipeline.prompts import prompt_text

Outcome = Literal["better", "worse", "unclear"]
_LEVEL = 0.05
_NAMES = {"f1": "F1", "mae": "mean absolute error"}


@dataclass(frozen=True)
class Change:
    """A case whose verdict differs. It is "changed" if that made it neither right nor wrong."""

    kind: Literal["fixed", "broken", "changed"]
    before: Trial
    after: Trial


@dataclass(repr=False)
class Comparison:
    before: Run
    after: Run
    metric: str
    """The metric that `verdict` and `p_value` are about."""
    metrics: dict[str, Difference] = field(default_factory=dict)
    p_value: float | None = None
    paired: int = 0
    """Cases with a verdict in both runs. Every figure rests on these alone."""
    changes: list[Change] = field(default_factory=list)
    only_before: list[str] = field(default_factory=list)
    only_after: list[str] = field(default_factory=list)
    errored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def fixed(self) -> list[str]:
        return [change.after.case.id for change in self.changes if change.kind == "fixed"]

    @property
    def broken(self) -> list[str]:
        return [change.after.case.id for change in self.changes if change.kind == "broken"]

    @property
    def latency(self) -> tuple[float | None, float | None]:
        return self.before.totals.latency.mean, self.after.totals.latency.mean

    @property
    def cost(self) -> tuple[float | None, float | None]:
        """For one case."""
        return self.before.totals.cost_per_case, self.after.totals.cost_per_case

    @property
    def knows_prompts(self) -> bool:
        return not (self.before.from_file or self.after.from_file)

    @property
    def prompt_diff(self) -> str:
        return prompt_diff(self.before.decision, self.after.decision) if self.knows_prompts else ""

    @property
    def verdict(self) -> Outcome:
        """Better or worse only if the test and the interval both say so."""
        found = self.metrics[self.metric]
        if self.p_value is None or found.low is None or found.high is None:
            return "unclear"
        if self.p_value > _LEVEL or found.low <= 0 <= found.high:
            return "unclear"
        return "better" if (found.low > 0) != lower_is_better(self.metric) else "worse"

    @property
    def cases_needed(self) -> int | None:
        """About how many cases would show a difference of this size four times in five."""
        found = self.metrics[self.metric]
        if self.verdict != "unclear" or found.low is None or found.high is None:
            return None
        # With no difference seen, it is the size that would show one of 0.02.
        error = (found.high - found.low) / 3.92
        needed = self.paired * max(1.5, (2.8 * error / (found.difference or 0.02)) ** 2)
        return int(round(needed, 1 - int(math.log10(needed))))

    @property
    def sentence(self) -> str:
        found, name = self.metrics[self.metric], _NAMES.get(self.metric, self.metric)
        if found.difference is None or found.low is None:
            return f"Too close to call: these {self.paired:,} paired cases cannot measure {name}."
        digits = next((n for n in (2, 3) if f"{found.before:.{n}f}" != f"{found.after:.{n}f}"), 4)
        moved = f"{name} went from {found.before:.{digits}f} to {found.after:.{digits}f}"
        if self.verdict != "unclear":
            return f"{self.verdict.capitalize()}: {moved} on {self.paired:,} cases."
        if not found.difference:
            return (
                f"Too close to call: {name} stayed at {found.after:.2f}, and about "
                f"{self.cases_needed:,} cases would settle whether it differs by 0.02."
            )
        return f"Too close to call: {moved}, and about {self.cases_needed:,} cases would settle it."

    def as_dict(self) -> dict[str, Any]:
        def side(trial: Trial) -> dict[str, Any]:
            assert trial.verdict is not None
            actual = written(self.after.decision, trial.verdict.answer)
            return {"actual": actual, "reason": trial.verdict.reason, "reply": trial.verdict.reply}

        plain = ["fixed", "broken", "p_value", "metric", "verdict", "sentence", "cases_needed"]
        plain += ["paired", "only_before", "only_after", "errored", "notes", "prompt_diff"]
        return {
            "before": self.before.id,
            "after": self.after.id,
            **{name: getattr(self, name) for name in plain},
            "metrics": msgspec.to_builtins(self.metrics),
            "latency": dict(zip(("before", "after"), self.latency, strict=True)),
            "cost_per_case": dict(zip(("before", "after"), self.cost, strict=True)),
            "changes": [
                {
                    "id": change.after.case.id,
                    "kind": change.kind,
                    "input": change.after.case.text,
                    "expected": written(self.after.decision, change.after.case.expected),
                    "before": side(change.before),
                    "after": side(change.after),
                }
                for change in self.changes
            ],
        }

    def __repr__(self) -> str:
        return f"<Comparison {self.sentence}>"


def lower_is_better(metric: str) -> bool:
    return metric.rpartition(".")[2] in LOWER_IS_BETTER


def compare(before: Run, after: Run, *, metric: str | None = None) -> Comparison:
    """Pair two runs by case. `metric` decides the verdict: by default accuracy, or for a scale
    the mean absolute error. Both runs are scored against the labels of `after`."""
    decision = after.decision
    check_comparable(before.decision, decision)
    metric = metric or ("mae" if decision.shape == "scale" else "accuracy")
    comparison = Comparison(before, after, metric)
    earlier = {trials[0].case.id: trials for trials in before.by_case()}
    tallies, relabelled = (Tally(), Tally()), 0
    for new in after.by_case():
        case = new[0].case
        if case.id not in earlier or earlier[case.id][0].case.fingerprint != case.fingerprint:
            comparison.only_after.append(case.id)
            continue
        old = earlier.pop(case.id)
        relabelled += old[0].case.expected != case.expected
        sides = [[replace(t, case=case) for t in ts if t.verdict is not None] for ts in (old, new)]
        if not all(sides):
            comparison.errored.append(case.id)
            continue
        comparison.paired += 1
        for tally, trials in zip(tallies, sides, strict=True):
            for trial in trials:
                tally.add(cell_of(decision, trial), case.cluster, case.id)
        if change := _change(decision, *sides):
            comparison.changes.append(change)
    comparison.only_before = list(earlier)
    if not comparison.paired and not comparison.errored:
        raise InputError(f"Runs {before.id} and {after.id} have no case in common.")
    if relabelled:
        comparison.notes.append(f"{relabelled:,} labels differ; the later ones score both runs.")
    pair = Pair.of(decision, tallies[0].sample(), tallies[1].sample())
    comparison.metrics = pair.differences()
    usable = [name for name in comparison.metrics if name.rpartition(".")[2] not in DESCRIPTIVE]
    if metric not in usable:
        raise InputError(f'"{metric}" cannot decide a comparison here. Use {listing(usable[:12])}.')
    if comparison.metrics[metric].difference is not None:
        comparison.p_value = pair.p_value(metric)
    return comparison


def check_comparable(before: Decision, after: Decision) -> None:
    if before.shape != after.shape or (before.shape == "scale" and before.points != after.points):
        raise InputError(
            f"{before.name} and {after.name} give different kinds of answer, so their verdicts "
            "cannot be paired. Compare runs of one shape and scale."
        )


def _change(decision: Decision, old: list[Trial], new: list[Trial]) -> Change | None:
    def right(trial: Trial) -> bool:
        assert trial.verdict is not None
        return bool(is_right(decision, trial.case, trial.verdict.answer))

    gain = sum(map(right, new)) / len(new) - sum(map(right, old)) / len(old)
    if gain > 0:
        return Change("fixed", min(old, key=right), max(new, key=right))
    if gain < 0:
        return Change("broken", max(old, key=right), min(new, key=right))
    answers = [{t.verdict.answer for t in side if t.verdict is not None} for side in (old, new)]
    return Change("changed", old[0], new[0]) if answers[0].isdisjoint(answers[1]) else None


def prompt_diff(before: Decision, after: Decision) -> str:
    """A unified diff of what the model is sent, its name and the thresholds."""

    def lines(decision: Decision) -> list[str]:
        settings = [f"model: {decision.model.name}"]
        settings += [f"threshold {name}: {at:g}" for name, at in decision.thresholds.items()]
        return [*settings, "", *prompt_text(decision).splitlines()]

    return "\n".join(
        difflib.unified_diff(lines(before), lines(after), "before", "after", n=2, lineterm="")
    )
