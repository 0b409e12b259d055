"""95% intervals that treat a group, not a case, as the unit of evidence."""

import math
from collections.abc import Iterator

import numpy as np

from faircall.metrics.tally import Floats, Indices, Sample

Z = 1.959964
_DRAWS = 2000
_MOST_GROUPS = 1000
_BLOCK = 500_000
# One-sided 95% Poisson bounds, for the counts at which Wilson's interval is too narrow.
_POISSON_LOW = (0.0, 0.0513, 0.3554, 0.8177)


def student(groups: int) -> float:
    """Student's 97.5% point, by its expansion around the normal's."""
    df = max(groups - 1, 1)
    if df < 3:
        return (12.706, 4.303)[df - 1]
    return Z + 2.37227 / df + 2.8225 / df**2 + 2.5558 / df**3 + 1.59 / df**4


def share_interval(hits: Floats, among: Floats) -> tuple[float, float]:
    """Wilson's interval, on the number of independent cases that these groups are worth."""
    hits, among = hits[among > 0], among[among > 0]
    total, groups = float(among.sum()), len(among)
    share = float(hits.sum()) / total
    # If each group were one case repeated, its cases would be worth this many.
    worst = total**2 / float(among @ among)
    size = total
    if worst < total - 1e-9:
        scatter = float(((hits - share * among) ** 2).sum()) * groups / max(groups - 1, 1)
        independent = share * (1 - share) * total
        seen = scatter / independent if independent > 1e-12 and groups > 1 else total / worst
        # Few groups show the rarer outcome: lean towards the worst case until more do.
        informative = min(int((hits > 0).sum()), int((hits < among).sum()))
        trust = informative / (informative + 3)
        size = total / max(1.0, trust * seen + (1 - trust) * total / worst)
        size *= (student(round(total)) / student(groups)) ** 2
    return _wilson_low(share, size), 1 - _wilson_low(1 - share, size)


def _wilson_low(share: float, size: float) -> float:
    count = share * size
    if count < 1e-9:
        return 0.0
    low = (count + Z**2 / 2 - Z * math.sqrt(count * (1 - share) + Z**2 / 4)) / (size + Z**2)
    if count <= (2 if size <= 50 else 3) + 1e-9 and share < 0.5:
        return min(low, float(np.interp(count, range(4), _POISSON_LOW)) / size)
    return low


def resamples(
    samples: list[Sample], pseudo_counts: list[Indices], pseudo_weight: Floats
) -> Iterator[list[Floats]]:
    """Blocks of Bayesian-bootstrap cell weights; samples of the same cases get the same draws.

    Pseudo-counts, of little weight, stand for outcomes that are possible but were not seen.
    Without them, 30 right answers out of 30 would give an interval of no width.
    """
    random = np.random.default_rng(0)
    # Resample whole groups: paraphrases of one question are not independent evidence.
    # Beyond a thousand, groups are pooled, which keeps them whole and the work bounded.
    groups = min(samples[0].group_count, _MOST_GROUPS)
    width = len(samples[0].cells)
    # Mistakes come a group at a time, so a pseudo-count is as large as the mean group.
    size = float(samples[0].weight.sum()) / max(samples[0].group_count, 1)
    pooled = []
    for sample, pseudo in zip(samples, pseudo_counts, strict=True):
        pairs, index = np.unique(sample.cell * groups + sample.group % groups, return_inverse=True)
        cell = np.concatenate([pairs // groups, pseudo])
        group = np.concatenate([pairs % groups, groups + np.arange(len(pseudo))])
        weight = np.concatenate([np.bincount(index, sample.weight), np.full(len(pseudo), size)])
        order = np.argsort(cell, kind="stable")
        used, starts = np.unique(cell[order], return_index=True)
        pooled.append((group[order], weight[order], used, starts))
    rows = max(width, *(len(group) for group, *_ in pooled))
    draws = _DRAWS if rows < 5000 else _DRAWS // 2
    block = max(1, _BLOCK // rows)
    for done in range(0, draws, block):
        count = min(block, draws - done)
        real = random.standard_exponential((count, groups))
        unseen = random.standard_gamma(pseudo_weight, (count, len(pseudo_weight)))
        drawn = np.concatenate([real, unseen], axis=1)
        blocks = []
        for group, weight, used, starts in pooled:
            weights = np.zeros((count, width))
            weights[:, used] = np.add.reduceat(drawn[:, group] * weight, starts, axis=1)
            blocks.append(weights)
        yield blocks


def draw_interval(value: float, draws: Floats, groups: int) -> tuple[float, float] | None:
    """The middle 95% of `draws`, widened as Student's t is for few groups."""
    draws = np.sort(draws[np.isfinite(draws)])
    if groups < 2 or not len(draws):
        return None
    reach = student(groups) * math.sqrt((groups + 1) / (groups - 1))
    tail = int(len(draws) * math.erfc(reach / math.sqrt(2)) / 2)
    return min(value, float(draws[tail])), max(value, float(draws[-1 - tail]))
