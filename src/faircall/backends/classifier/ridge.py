"""Ridge regression, linear and quadratic, and the calibration of its scores.

Rows are unit vectors. Many regressions on the same rows are solved at once: each is a column of
`weights`, in which a row that it must not see has none.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faircall.backends.encoders.encoder import Floats

_LINEAR_PENALTY, _QUADRATIC_PENALTY = 0.7, 0.5
_MOST_AXES = 96
_SHARD = 6000


class Curve(NamedTuple):
    """The quadratic part of a head: squares along a few axes, each with a gain."""

    axes: Floats
    gains: Floats

    def __call__(self, rows: Floats) -> Floats:
        return (rows @ self.axes) ** 2 @ self.gains


def linear(rows: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each column, the slopes and the bias."""
    duals = _solve(lambda v: rows @ (rows.T @ v), targets, weights, _LINEAR_PENALTY)
    return rows.T @ duals, duals.sum(axis=0)


def quadratic(rows: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats, list[Curve]]:
    """As `linear`, with a curve for each column. Violations come in unlike kinds, which no one
    plane parts from clean text."""
    duals, count = np.empty_like(weights), -(-len(rows) // _SHARD)
    # Memory grows with the square of the rows, so a large set is the mean of fits on its shards.
    for shard in (slice(first, None, count) for first in range(count)):
        kernel = rows[shard] @ rows[shard].T
        kernel *= 1 + kernel
        solved = _solve(kernel.__matmul__, targets[shard], weights[shard], _QUADRATIC_PENALTY)
        duals[shard] = solved / count
    return rows.T @ duals, duals.sum(axis=0), [_curve(rows, column) for column in duals.T]


def _solve(
    kernel: Callable[[Floats], Floats], targets: Floats, weights: Floats, penalty: float
) -> Floats:
    """Kernel ridge regression with a bias, by conjugate gradients."""
    root = np.sqrt(weights)
    residual = root * targets
    direction, solution = residual.copy(), np.zeros_like(residual)
    size = first = (residual**2).sum(axis=0) + 1e-20
    for _ in range(200):
        weighted = root * direction
        applied = root * (kernel(weighted) + weighted.sum(axis=0)) + penalty * direction
        step = size / ((direction * applied).sum(axis=0) + 1e-20)
        solution += step * direction
        residual -= step * applied
        size, before = (residual**2).sum(axis=0) + 1e-20, size
        if (size <= first * 1e-5 + 1e-19).all():
            break
        direction = residual + size / before * direction
    return root * solution


def _curve(rows: Floats, duals: Floats) -> Curve:
    """The strongest axes of the quadratic form, by subspace iteration."""
    # Far fewer axes than rows, so that a saved file holds no single case's embedding.
    count = min(_MOST_AXES, len(rows) // 8 + 1)
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], count), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(rows.T @ (duals[:, None] * (rows @ axes))).Q
    along = rows @ axes
    gains, turn = np.linalg.eigh(along.T @ (duals[:, None] * along))
    return Curve(halved(axes @ turn), gains)


def halved(values: Floats) -> Floats:
    """Files hold large arrays in half precision, and a saved fit must decide as a fresh one."""
    return values.astype(np.float16).astype(np.float32)


def platt(scores: Floats, yes: NDArray[np.bool_], weights: Floats, offsets: Floats) -> Floats:
    """The slope and shift that, with `offsets` added, turn held-out scores into log-odds."""
    design, prior = np.stack([scores, np.ones_like(scores)], axis=1), np.array([3.0, 0.0])
    # The prior keeps a few cases, or cases that separate perfectly, from giving certainty.
    pull, line = np.diag([0.2, 0.5]), prior.copy()
    for _ in range(30):
        chance = np.exp(-np.logaddexp(0, -(design @ line + offsets)))
        slope = design.T @ (weights * (chance - yes)) + pull @ (line - prior)
        curve = design.T @ (design * (weights * chance * (1 - chance))[:, None]) + pull
        step = np.linalg.solve(curve, slope)
        line -= step / max(1.0, float(np.abs(step).max()))
    return np.array([max(line[0], 0.5), line[1]], dtype=np.float32)


def inverse_temperature(scores: Floats, right: NDArray[np.bool_]) -> float:
    """The factor with which the softmax of held-out scores best predicts the `right` labels."""

    def cost(factor: float) -> float:
        misfit = np.logaddexp.reduce(scores * factor, axis=1) - (scores * factor)[right]
        return float(misfit.sum() + np.log(factor / 2) ** 2)

    return float(min(np.geomspace(0.25, 64, 49), key=cost))
