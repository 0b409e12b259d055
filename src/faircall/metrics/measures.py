"""Every metric, as a function of the weight in each cell.

Weights come as a matrix with a row for each resample, so one call computes all resamples.
An undefined value is NaN here, and None everywhere else.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from faircall.core.definition import Definition
from faircall.metrics.tally import Cell, Floats

_MAIN = ("precision", "recall", "f1")


def ratio(top: Floats, bottom: Floats) -> Floats:
    found: Floats = np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom > 1e-12)
    return found


@dataclass(frozen=True)
class Share:
    """The share of `among` that is also `hits`. F1 is a rising function of such a share."""

    hits: Floats
    among: Floats
    is_f1: bool = False

    @property
    def each(self) -> Floats:
        return self.hits

    def from_share(self, share: Floats) -> Floats:
        return 2 * share / (1 + share) if self.is_f1 else share

    def __call__(self, weights: Floats) -> Floats:
        return self.from_share(ratio(weights @ self.hits, weights @ self.among))


@dataclass(frozen=True)
class Smooth:
    """Any other metric. `among` marks the cells that it rests on."""

    function: Callable[[Floats], Floats]
    among: Floats
    each: Floats | None = None
    """For a mean, each cell's value."""

    def __call__(self, weights: Floats) -> Floats:
        return self.function(weights * self.among)


Measure = Share | Smooth


def column(values: Iterable[float | bool]) -> Floats:
    return np.fromiter(values, dtype=np.float64)


def measures(definition: Definition, cells: Sequence[Cell]) -> dict[str, Measure]:
    """Every metric of a definition. Where it can block, the overall ones are of blocked or not."""
    shape, every = definition.shape, np.ones(len(cells))
    labelled = column(cell.wanted is not None for cell in cells)
    right = column(c.wanted is not None and shape.agree(c.wanted, c.actual) for c in cells)
    found: dict[str, Measure] = {"accuracy": Share(right, labelled), **shape.measures(cells)}
    by_label: dict[str, Measure] = {}
    labels = shape.scored_labels(cells)
    for label in labels:
        one = _binary(tallies(definition, cells, label))
        kept = (*_MAIN, "accuracy") if shape.multi_label else _MAIN
        by_label |= {f"{label}.{name}": one[name] for name in kept}
        given = column(label in shape.labels_of(cell.actual) for cell in cells)
        by_label[f"{label}.{shape.rate}"] = Share(given, every)
    if shape.multi_label or shape.blocking:
        found = _binary(tallies(definition, cells, None)) | found
        blocked = column(bool(shape.triggered(cell.actual)) for cell in cells)
        found[shape.rate if shape.multi_label else "block_rate"] = Share(blocked, every)
    elif labels:
        for name in _MAIN:
            found[name] = Smooth(_macro([by_label[f"{x}.{name}"] for x in shape.labels]), labelled)
    if definition.argument_judge:
        graded = column(cell.argument_score is not None for cell in cells)
        found["argument_score"] = mean(column(c.argument_score or 0 for c in cells), graded)
    return found | by_label


def tallies(definition: Definition, cells: Sequence[Cell], label: str | None) -> Floats:
    """Four rows, with a column for each cell: true and false positive, true and false negative."""
    tally, unlabelled = definition.shape.tally, (False,) * 4
    rows = [unlabelled if c.wanted is None else tally(c.wanted, c.actual, label) for c in cells]
    return np.array(rows, dtype=np.float64).reshape(-1, 4).T


def _binary(tallied: Floats) -> dict[str, Measure]:
    tp, fp, tn, fn = tallied
    # A wrong tool is both a false positive and a false negative, but one case, and a positive one.
    false_alarm = fp * (1 - fn)
    return {
        "precision": Share(tp, tp + fp),
        "recall": Share(tp, tp + fn),
        "f1": Share(tp, tp + fp + fn, is_f1=True),
        "accuracy": Share(tp + tn, tallied.max(axis=0)),
        "false_positive_rate": Share(false_alarm, false_alarm + tn),
        "false_negative_rate": Share(fn, fn + tp),
    }


def direction(definition: Definition, metric: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 for a metric that only describes."""
    name = metric.rpartition(".")[2]
    if name in (*definition.shape.lower_is_better, "false_positive_rate", "false_negative_rate"):
        return -1
    if name == "mean":
        return -1 if str(definition.shape.points[-1]) in definition.shape.blocking else 1
    return 0 if name == "bias" or name.endswith("rate") else 1


def value_range(definition: Definition, metric: str) -> tuple[float, float]:
    if metric == "argument_score" and definition.argument_judge:
        return definition.argument_judge.shape.range_of("mean")
    return definition.shape.range_of(metric)


def pseudo_counts(definition: Definition, cells: Sequence[Cell]) -> tuple[list[Cell], Floats]:
    """Cells that no case may have shown, and their weights: a right verdict, then a wrong one.

    Together they weigh about as much as one right and one wrong case.
    """
    mistakes = definition.shape.possible_mistakes(cells)
    unseen = [Cell(wanted, given) for wanted, actual, _ in mistakes for given in (wanted, actual)]
    return unseen, np.repeat([weight / len(mistakes) for *_, weight in mistakes], 2)


def _macro(parts: list[Measure]) -> Callable[[Floats], Floats]:
    def mean_of_defined(weights: Floats) -> Floats:
        values = np.array([part(weights) for part in parts])
        return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0).astype(float))

    return mean_of_defined


def mean(values: Floats, among: Floats) -> Smooth:
    return Smooth(
        lambda weights: ratio(weights @ values, weights.sum(axis=1)), among, values * among
    )
