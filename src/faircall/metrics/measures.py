"""Every metric, as a function of the weight in each cell.

Weights come as a matrix with a row for each resample, so one call computes all resamples.
An undefined value is NaN here, and None everywhere else.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from faircall.core.answers import agree
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.metrics.tally import Cell, Floats

LOWER_IS_BETTER = ("mae", "false_positive_rate", "false_negative_rate")
DESCRIPTIVE = ("mean", "bias", "call_rate", "flag_rate")
"""Neither direction is better."""


def _ratio(top: Floats, bottom: Floats) -> Floats:
    ratio: Floats = np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom > 1e-12)
    return ratio


@dataclass(frozen=True)
class Share:
    """The share of `among` that is also `hits`. F1 is a rising function of such a share."""

    hits: Floats
    among: Floats
    is_f1: bool = False

    @property
    def each(self) -> Floats:
        return self.hits

    def shaped(self, share: Floats) -> Floats:
        return 2 * share / (1 + share) if self.is_f1 else share

    def __call__(self, weights: Floats) -> Floats:
        return self.shaped(_ratio(weights @ self.hits, weights @ self.among))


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


def _column(values: Iterable[float | bool]) -> Floats:
    return np.fromiter(values, dtype=np.float64)


def measures(definition: Definition, cells: Sequence[Cell]) -> dict[str, Measure]:
    labelled = _column(cell.wanted is not None for cell in cells)
    right = _column(c.wanted is not None and agree(definition, c.wanted, c.actual) for c in cells)
    found: dict[str, Measure] = {"accuracy": Share(right, labelled)}
    if definition.shape == "scale":
        return found | _of_scale(cells, labelled)
    by_label: dict[str, Measure] = {}
    for label in scored_labels(definition, cells):
        wanted, actual, among = sides(definition, cells, label)
        one = _of_binary(definition, wanted, actual, among)
        kept = ("precision", "recall", "f1", "accuracy", "call_rate", "flag_rate")
        by_label |= {f"{label}.{name}": one[name] for name in kept if name in one}
    if definition.shape == "choice":
        for name in ("precision", "recall", "f1"):
            parts = [by_label[f"{label}.{name}"] for label in definition.labels]
            found[name] = Smooth(_macro(parts), labelled)
    else:
        found = _of_binary(definition, *sides(definition, cells, None)) | found
    if definition.argument_judge:
        graded = _column(cell.argument_score is not None for cell in cells)
        found["argument_score"] = _mean(_column(c.argument_score or 0 for c in cells), graded)
    return found | by_label


def scored_labels(definition: Definition, cells: Sequence[Cell]) -> list[str]:
    """The definition's labels, then any others met, such as tools that only some cases have."""
    met = {
        label
        for cell in cells
        for answer in (cell.wanted, cell.actual)
        if isinstance(answer, tuple)
        for label in answer
    }
    if definition.shape == "tools" and not any(c.actual in ((ASK,), (ANSWER,)) for c in cells):
        met -= {ASK, ANSWER}  # Nothing told the two apart.
    return [*definition.labels, *sorted(met - set(definition.labels))]


def sides(
    definition: Definition, cells: Sequence[Cell], label: str | None
) -> tuple[Floats, Floats, Floats]:
    """Per cell: whether `label` (None: anything) is wanted, whether it is given, and whether the
    cell counts."""

    def has(answer: object) -> bool:
        if not isinstance(answer, tuple):
            return False
        return bool(definition.fired(answer)) if label is None else label in answer

    def counts(cell: Cell) -> bool:
        is_outcome = definition.shape == "tools" and label in (ASK, ANSWER)
        return cell.wanted is not None and not (is_outcome and () in (cell.wanted, cell.actual))

    wanted = _column(has(cell.wanted) for cell in cells)
    return wanted, _column(has(cell.actual) for cell in cells), _column(map(counts, cells))


def _of_binary(
    definition: Definition, wanted: Floats, actual: Floats, among: Floats
) -> dict[str, Measure]:
    tp, fp = wanted * actual * among, (1 - wanted) * actual * among
    fn, tn = wanted * (1 - actual) * among, (1 - wanted) * (1 - actual) * among
    found: dict[str, Measure] = {
        "precision": Share(tp, tp + fp),
        "recall": Share(tp, tp + fn),
        "f1": Share(tp, tp + fp + fn, is_f1=True),
    }
    if definition.fires:
        found["accuracy"] = Share(tp + tn, among)
        found["false_positive_rate"] = Share(fp, fp + tn)
        found["false_negative_rate"] = Share(fn, fn + tp)
        rate = "call_rate" if definition.shape == "tools" else "flag_rate"
        found[rate] = Share(actual, np.ones_like(actual))
    return found


def _macro(parts: list[Measure]) -> Callable[[Floats], Floats]:
    def mean_of_defined(weights: Floats) -> Floats:
        values = np.array([part(weights) for part in parts])
        return _ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0).astype(float))

    return mean_of_defined


def _mean(values: Floats, among: Floats) -> Smooth:
    return Smooth(
        lambda weights: _ratio(weights @ values, weights.sum(axis=1)), among, values * among
    )


def _of_scale(cells: Sequence[Cell], labelled: Floats) -> dict[str, Measure]:
    actual = np.array([cell.actual for cell in cells], dtype=np.float64)
    wanted = np.array([cell.wanted or 0 for cell in cells], dtype=np.float64)
    gap = actual - wanted
    ranked = _column(c.actual if c.mean is None else c.mean for c in cells)  # type: ignore[misc]
    found: dict[str, Measure] = {
        "mean": _mean(actual, np.ones_like(actual)),
        "mae": _mean(np.abs(gap), labelled),
        "bias": _mean(gap, labelled),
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
    return 1 - _ratio(shares @ (wanted - actual) ** 2, np.where(by_chance > 1e-9, by_chance, 0))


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
        return _ratio((shares * x * y).sum(axis=1), spread)

    return correlation
