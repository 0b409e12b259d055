"""A run's quality: metrics with intervals, the baseline, counts and the confusion matrix."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from faircall.core.case import Answer
from faircall.core.definition import Definition
from faircall.metrics.intervals import draw_interval, resamples, share_interval
from faircall.metrics.measures import Measure, Share, measures, scored_labels, sides
from faircall.metrics.pseudo_counts import pseudo_counts
from faircall.metrics.tally import Cell, Floats, Sample


class Metric(Struct, frozen=True):
    """`value` is None where undefined. `n` is the number of cases that it rests on."""

    value: float | None
    low: float | None
    high: float | None
    n: int


class Counts(Struct, frozen=True):
    tp: int
    fp: int
    tn: int
    fn: int


@dataclass(frozen=True)
class Quality:
    metrics: dict[str, Metric]
    baseline_answer: Answer | None
    baseline: dict[str, float | None]
    """Each metric for a model that always gives `baseline_answer`, the commonest label."""
    counts: Counts | None
    label_counts: dict[str, Counts]
    confusion: dict[str, dict[str, int]]
    """Verdicts by expected, then by actual."""
    distribution: dict[str, int]


def defined(value: float) -> float | None:
    return float(value) + 0.0 if math.isfinite(value) else None


def values(definition: Definition, cells: list[Cell], weights: Floats) -> dict[str, float | None]:
    """Every metric, without intervals."""
    found = measures(definition, cells)
    return {name: defined(measure(weights[None])[0]) for name, measure in found.items()}


def quality(definition: Definition, sample: Sample) -> Quality:
    cells = list(sample.cells)
    verdicts = np.bincount(sample.cell, minlength=len(cells))
    commonest, baseline = _baseline(definition, sample)

    def counts(label: str | None) -> Counts:
        wanted, actual, among = sides(definition, cells, label)
        outcomes = ((1, 1), (0, 1), (0, 0), (1, 0))
        return Counts(
            *(int(verdicts @ (among * (wanted == w) * (actual == a))) for w, a in outcomes)
        )

    labels = [] if definition.shape == "scale" else scored_labels(definition, cells)
    confusion, distribution = _tables(definition, cells, verdicts.tolist())
    return Quality(
        metrics=_metrics(definition, sample),
        baseline_answer=commonest,
        baseline=baseline,
        counts=counts(None) if definition.fires else None,
        label_counts={label: counts(label) for label in labels},
        confusion=confusion,
        distribution=distribution,
    )


def _metrics(definition: Definition, sample: Sample) -> dict[str, Metric]:
    names = measures(definition, sample.cells)
    unseen, each = pseudo_counts(definition, sample.cells)
    index = np.arange(len(unseen)) + len(sample.cells)
    sample = replace(sample, cells=[*sample.cells, *unseen])
    found = {k: m for k, m in measures(definition, sample.cells).items() if k in names}
    totals = sample.totals()
    points = {name: defined(measure(totals[None])[0]) for name, measure in found.items()}
    smooth = [n for n, m in found.items() if points[n] is not None and not isinstance(m, Share)]
    draws: dict[str, list[Floats]] = {name: [] for name in smooth}
    if smooth:
        for (weights,) in resamples([sample], [index], each):
            for name in smooth:
                draws[name].append(found[name](weights))
    return {
        name: _metric(measure, points[name], sample, totals, draws.get(name))
        for name, measure in found.items()
    }


def _metric(
    measure: Measure,
    value: float | None,
    sample: Sample,
    totals: Floats,
    draws: list[Floats] | None,
) -> Metric:
    n = round(float(totals @ measure.among))
    if value is None:
        return Metric(None, None, None, n)
    among = sample.by_group(measure.among)
    if isinstance(measure, Share):
        ends = np.array(share_interval(sample.by_group(measure.hits), among))
        low, high = measure.shaped(ends).tolist()
        return Metric(value, min(low, value), max(high, value), n)
    assert draws is not None
    interval = draw_interval(value, np.concatenate(draws), int((among > 0).sum()))
    return Metric(value, interval[0], interval[1], n) if interval else Metric(value, None, None, n)


def _baseline(
    definition: Definition, sample: Sample
) -> tuple[Answer | None, dict[str, float | None]]:
    wanted: dict[Answer, float] = {}
    for cell, weight in zip(sample.cells, sample.totals().tolist(), strict=True):
        if cell.wanted is not None:
            wanted[cell.wanted] = wanted.get(cell.wanted, 0) + weight
    guesses: dict[Answer, float] = {}
    for answer, weight in sorted(wanted.items()):
        guess = answer if isinstance(answer, tuple) else round(answer)
        guesses[guess] = guesses.get(guess, 0) + weight
    if not guesses:
        return None, {}
    commonest = max(guesses, key=lambda guess: guesses[guess])
    cells = [Cell(answer, commonest) for answer in wanted]
    return commonest, values(definition, cells, np.array(list(wanted.values())))


def outcome(definition: Definition, answer: Answer) -> str:
    """The row or column of the confusion matrix that an answer falls in."""
    if not isinstance(answer, tuple):
        return str(math.floor(answer + 0.5))
    if definition.shape == "flags":
        return "flagged" if answer else "clean"
    if definition.shape == "tools" and definition.fired(answer):
        return "call"
    return answer[0] if answer else "no call"


def _tables(
    definition: Definition, cells: list[Cell], verdicts: list[int]
) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    three_way = any(outcome(definition, cell.actual) in ("ask", "answer") for cell in cells)
    pairs: Counter[tuple[str, str]] = Counter()
    given: Counter[str] = Counter()
    for cell, count in zip(cells, verdicts, strict=True):
        actual = outcome(definition, cell.actual)
        given[actual] += count
        if cell.wanted is not None:
            wanted = outcome(definition, cell.wanted)
            if definition.shape == "tools" and not three_way and wanted != "call":
                wanted = "no call"
            pairs[wanted, actual] += count
    met = {name for pair in pairs for name in pair} | set(given)
    if definition.shape == "tools":
        usual = ["call", "ask", "answer"] if three_way else ["call", "no call"]
    else:
        usual = ["flagged", "clean"] if definition.shape == "flags" else list(definition.labels)
    names = [name for name in usual if len(usual) <= 12 or name in met] + sorted(met - set(usual))
    confusion = {row: {column: pairs[row, column] for column in names} for row in names}
    return confusion if pairs else {}, {name: given[name] for name in names}
