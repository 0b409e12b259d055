"""Whether a change helped: two runs, paired by case."""

import difflib
import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Trial
from faircall.evaluation.run import Run
from faircall.metrics.gates import check_metric
from faircall.metrics.measures import direction
from faircall.metrics.paired import Difference, Pair
from faircall.metrics.tally import Tally, cell_of
from faircall.pipeline.decision import Decision
from faircall.pipeline.prompts import prompt_text

Outcome = Literal["better", "worse", "changed", "unclear"]
WATCHED = ("recall", "precision", "kappa")
"""A reliable fall in one of these, overall or for a label, makes a run worse whatever else rose."""
# Half of the 5% goes to a fall in the deciding metric, and half to falls in the watched ones.
_LEVEL = 0.05
_LEAST_PAIRED = 0.9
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
    regressions: list[str] = field(default_factory=list)
    """The watched metrics that reliably fell."""
    paired: int = 0
    """Cases with a verdict in both runs. Every figure rests on these alone."""
    changes: list[Change] = field(default_factory=list)
    only_before: list[str] = field(default_factory=list)
    only_after: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """Ids that both runs have, with different text."""
    errored: list[str] = field(default_factory=list)
    labelled: Counter[str] = field(default_factory=Counter)
    """How many of the first run's cases have each label, and under "" any label."""
    still_labelled: Counter[str] = field(default_factory=Counter)
    """How many of those are paired, and have a label in the second run too."""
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
        """The cost of one case, before and after."""
        return self.before.totals.cost_per_case, self.after.totals.cost_per_case

    @property
    def knows_prompts(self) -> bool:
        return not (self.before.from_file or self.after.from_file)

    @property
    def prompt_diff(self) -> str:
        return prompt_diff(self.before.decision, self.after.decision) if self.knows_prompts else ""

    @property
    def verdict(self) -> Outcome:
        """It is "changed" if the metric is a rate, of which neither more nor less is better."""
        if self.regressions:
            return "worse"
        # The cases without a verdict may be the very ones that it would get wrong.
        return "unclear" if self._trend == "better" and self.after.missing_count else self._trend

    @property
    def _trend(self) -> Outcome:
        """How the deciding metric moved. Both the test and the interval must show it."""
        found = self.metrics[self.metric]
        if self.p_value is None or found.low is None or found.high is None:
            return "unclear"
        if self.p_value > _LEVEL or found.low <= 0 <= found.high:
            return "unclear"
        gain = direction(self.after.decision, self.metric) * found.low
        return "better" if gain > 0 else "worse" if gain else "changed"

    @property
    def shortfall(self) -> str | None:
        """Why this comparison cannot pass as a gate, whatever its verdict."""
        if self.after.missing_count:
            return f"No verdict for {self.after.missing_count:,} of the new run's trials."
        unreached = (self.before.header.planned - self.before.count) // self.before.header.repeat
        causes = {
            "changed their text": len(self.edited),
            "are not in the new run": len(self.only_before),
            "have no verdict in the baseline": len(self.errored),
            "were never reached by the baseline": unreached,
        }
        total = self.paired + sum(causes.values())
        remedy = "Run the same cases, or write a new baseline."
        if self.paired < _LEAST_PAIRED * total:
            why = listing([f"{n:,} {cause}" for cause, n in causes.items() if n], "and")
            return (
                f"Only {self.paired:,} of the baseline's {total:,} cases were paired, under "
                f"{_LEAST_PAIRED:.0%}: {why}. {remedy}"
            )
        # Without the few cases of a rare label, a model that never gives it looks better.
        for label, count in self.labelled.items():
            if (kept := self.still_labelled[label]) < _LEAST_PAIRED * count:
                which = f'cases labelled "{label}"' if label else "labelled cases"
                return (
                    f"Only {kept:,} of the baseline's {count:,} {which} are paired and still have "
                    f"a label, under {_LEAST_PAIRED:.0%}. {remedy}"
                )
        return None

    @property
    def passed(self) -> bool:
        """Whether the second run passes with the first as its baseline."""
        return self.verdict in ("better", "unclear") and not self.shortfall

    @property
    def cases_needed(self) -> int | None:
        """About how many cases would show a difference of this size four times in five."""
        found = self.metrics[self.metric]
        if self._trend != "unclear" or found.low is None or found.high is None:
            return None
        # With no difference seen, it is the size that would show one of 0.02.
        error = (found.high - found.low) / 3.92
        needed = self.paired * max(1.5, (2.8 * error / (found.difference or 0.02)) ** 2)
        return int(round(needed, 1 - int(math.log10(needed))))

    @property
    def sentence(self) -> str:
        found, name = self.metrics[self.metric], _NAMES.get(self.metric, self.metric)
        cases = f"on {self.paired:,} cases"
        if self.regressions and self._trend != "worse":
            return f"Worse: {listing(map(self._movement, self.regressions[:3]), 'and')} {cases}."
        if found.difference is None or found.low is None:
            return f"Too close to call: these {self.paired:,} paired cases cannot measure {name}."
        moved = self._movement(self.metric)
        if self.verdict != "unclear":
            return f"{self.verdict.capitalize()}: {moved} {cases}."
        if self._trend != "unclear":
            return f"Not settled: {moved} {cases}, but others got no verdict."
        if not found.difference:
            return (
                f"Too close to call: {name} stayed at {found.after:.2f}, and about "
                f"{self.cases_needed:,} cases would settle whether it differs by 0.02."
            )
        return f"Too close to call: {moved}, and about {self.cases_needed:,} cases would settle it."

    def _movement(self, metric: str) -> str:
        found = self.metrics[metric]
        digits = next((n for n in (2, 3) if f"{found.before:.{n}f}" != f"{found.after:.{n}f}"), 4)
        name = _NAMES.get(metric, metric)
        return f"{name} went from {found.before:.{digits}f} to {found.after:.{digits}f}"

    def as_dict(self) -> dict[str, Any]:
        def side(trial: Trial) -> dict[str, Any]:
            assert trial.verdict is not None
            actual = self.after.decision.shape.written(trial.verdict.answer)
            return {"actual": actual, "reason": trial.verdict.reason, "reply": trial.verdict.reply}

        plain = ["fixed", "broken", "p_value", "metric", "verdict", "sentence", "cases_needed"]
        plain += ["paired", "only_before", "only_after", "edited", "errored", "notes"]
        plain += ["regressions", "passed", "shortfall", "prompt_diff"]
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
                    "expected": self.after.decision.shape.written(change.after.case.expected),
                    "before": side(change.before),
                    "after": side(change.after),
                }
                for change in self.changes
            ],
        }

    def __repr__(self) -> str:
        return f"<Comparison {self.sentence}>"


def compare(
    before: Run, after: Run, *, metric: str | None = None, watched: Collection[str] = WATCHED
) -> Comparison:
    """Pair two runs by case, and score both against the labels of `after`.

    `metric` decides the verdict. By default it is accuracy, or a scale's mean absolute error;
    without labels, the mean score or the rate. A reliable fall in a `watched` metric outranks it.
    """
    decision = after.decision
    check_comparable(before.decision, decision, metric)
    comparison = Comparison(before, after, metric or decision.shape.compared_by)
    earlier = {trials[0].case.id: trials for trials in before.by_case()}
    for old_trials in earlier.values():
        comparison.labelled.update(_labels(decision, old_trials[0].case))
    tallies, relabelled = (Tally(), Tally()), 0
    for new in after.by_case():
        case = new[0].case
        if (old := earlier.pop(case.id, None)) is None:
            comparison.only_after.append(case.id)
            continue
        if old[0].case.fingerprint != case.fingerprint:
            comparison.edited.append(case.id)
            continue
        relabelled += old[0].case.expected != case.expected
        sides = [[replace(t, case=case) for t in ts if t.verdict is not None] for ts in (old, new)]
        if not all(sides):
            comparison.errored.append(case.id)
            continue
        comparison.paired += 1
        if case.expected is not None:
            comparison.still_labelled.update(_labels(decision, old[0].case))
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
    _test(comparison, pair, watched, chosen=metric is not None)
    return comparison


def _labels(decision: Decision, case: Case) -> tuple[str, ...]:
    """The keys of `Comparison.labelled` under which a case counts."""
    if case.expected is None:
        return ()
    return ("", *(decision.shape.labels_of(case.expected) or [decision.shape.nothing]))


def _test(comparison: Comparison, pair: Pair, watched: Collection[str], *, chosen: bool) -> None:
    """Add the p-value and the regressions."""
    metrics, tried = comparison.metrics, 1
    defined = [name for name, found in metrics.items() if found.difference is not None]
    if comparison.metric not in metrics:
        raise InputError(f'No case of these runs bears on "{comparison.metric}". Name another.')
    if defined and not chosen and comparison.metric not in defined:
        # Without labels only the mean or the rates remain. A choice has a rate for each label.
        overall = [name for name in defined if "." not in name][:1]
        candidates = overall or defined
        comparison.metric = max(candidates, key=lambda name: abs(metrics[name].difference or 0))
        tried = len(candidates)
    names = [name for name in defined if name.rpartition(".")[2] in watched]
    if names and not direction(pair.definition, comparison.metric):
        tried *= 2  # A rate fails the gate in both directions, on the same half of the 5%.
    if comparison.metric in defined:
        comparison.p_value = min(1.0, tried * pair.p_value(comparison.metric))
    if fallen := [name for name in names if (metrics[name].high or 0) < 0]:
        p_values = pair.p_values_of_falls(names)
        comparison.regressions = [name for name in fallen if p_values[name] <= _LEVEL / 2]


def check_comparable(before: Decision, after: Decision, metric: str | None) -> None:
    if (before.shape.key, before.shape.points) != (after.shape.key, after.shape.points):
        raise InputError(
            f"{before.name} and {after.name} give different kinds of answer, so their verdicts "
            "cannot be paired. Compare runs of one shape and scale."
        )
    if metric:
        check_metric(after, metric)


def _change(decision: Decision, old: list[Trial], new: list[Trial]) -> Change | None:
    def right(trial: Trial) -> bool:
        assert trial.verdict is not None
        return bool(decision.shape.is_right(trial.case, trial.verdict.answer))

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
