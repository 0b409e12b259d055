"""A run's quality: metrics with intervals, the baseline, counts and the confusion matrix."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from faircall.core.case import Answer, Case
from faircall.core.definition import Definition
from faircall.metrics.intervals import draw_interval, resamples, share_interval
from faircall.metrics.measures import Measure, Share, measures, pseudo_counts, tallies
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
        return Counts(*map(int, tallies(definition, cells, label) @ verdicts))

    shape = definition.shape
    confusion, distribution = _tables(definition, cells, verdicts.tolist())
    return Quality(
        metrics=_metrics(definition, sample),
        baseline_answer=commonest,
        baseline=baseline,
        counts=counts(None) if shape.multi_label or shape.blocking else None,
        label_counts={label: counts(label) for label in shape.scored_labels(cells)},
        confusion=confusion,
        distribution=distribution,
    )


def bootstrap(
    definition: Definition, samples: list[Sample]
) -> tuple[dict[str, Measure], Floats, Iterator[list[Floats]]]:
    """The measures of one sample or a pair, a row of cell weights for each, and their resamples.

    All are over the samples' cells followed by the pseudo-counts'. Of a pair, one side gets each
    pseudo-count right and the other wrong, as many each way.
    """
    cells = samples[0].cells
    unseen, each = pseudo_counts(definition, cells)
    placed = [len(cells) + (np.arange(len(unseen)) ^ side) for side in range(len(samples))]
    samples = [replace(sample, cells=[*cells, *unseen]) for sample in samples]
    names = measures(definition, cells)
    found = {k: m for k, m in measures(definition, samples[0].cells).items() if k in names}
    return found, np.array([s.totals() for s in samples]), resamples(samples, placed, each)


def _metrics(definition: Definition, sample: Sample) -> dict[str, Metric]:
    found, totals, blocks = bootstrap(definition, [sample])
    points = {name: defined(measure(totals)[0]) for name, measure in found.items()}
    smooth = [n for n, m in found.items() if points[n] is not None and not isinstance(m, Share)]
    draws: dict[str, list[Floats]] = {name: [] for name in found}
    for (weights,) in blocks if smooth else ():
        for name in smooth:
            draws[name].append(found[name](weights))
    return {n: _metric(m, points[n], sample, totals[0], draws[n]) for n, m in found.items()}


def _metric(
    measure: Measure, value: float | None, sample: Sample, totals: Floats, draws: list[Floats]
) -> Metric:
    n = round(float(totals @ measure.among))
    if value is None:
        return Metric(None, None, None, n)
    among = sample.by_group(measure.among)
    if isinstance(measure, Share):
        ends = np.array(share_interval(sample.by_group(measure.hits), among))
        low, high = measure.from_share(ends).tolist()
        return Metric(value, min(low, value), max(high, value), n)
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
        guess = definition.shape.verdict(answer).answer
        guesses[guess] = guesses.get(guess, 0) + weight
    if not guesses:
        return None, {}
    commonest = max(guesses, key=lambda guess: guesses[guess])
    cells = [Cell(answer, commonest) for answer in wanted]
    return commonest, values(definition, cells, np.array(list(wanted.values())))


def _tables(
    definition: Definition, cells: list[Cell], verdicts: list[int]
) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    usual = definition.shape.categories(cells)
    pairs: Counter[tuple[str, str]] = Counter()
    given: Counter[str] = Counter()
    for cell, count in zip(cells, verdicts, strict=True):
        wanted, actual = definition.shape.place(cell, usual)
        given[actual] += count
        if wanted is not None:
            pairs[wanted, actual] += count
    met = {name for pair in pairs for name in pair} | set(given)
    names = [name for name in usual if len(usual) <= 12 or name in met] + sorted(met - set(usual))
    confusion = {row: {column: pairs[row, column] for column in names} for row in names}
    return confusion if pairs else {}, {name: given[name] for name in names}


def share(cases: Iterable[tuple[Case, bool]]) -> Metric:
    """The share of cases marked true, with an interval that respects groups."""
    groups: dict[str, list[int]] = {}
    for case, hit in cases:
        counts = groups.setdefault(case.cluster, [0, 0])
        counts[0] += hit
        counts[1] += 1
    if not groups:
        return Metric(None, None, None, 0)
    hits, among = np.array(list(groups.values()), dtype=np.float64).T
    return Metric(float(hits.sum() / among.sum()), *share_interval(hits, among), int(among.sum()))
