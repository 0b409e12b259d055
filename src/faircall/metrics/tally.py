"""Trials reduced to arrays, from which every metric follows."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faircall.core.case import Answer
from faircall.core.definition import Definition
from faircall.core.verdict import Trial

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Cell(NamedTuple):
    """All that scoring needs to know of a verdict. Many trials share one cell."""

    wanted: Answer | None
    actual: Answer
    mean: float | None = None
    argument_score: int | None = None


def cell_of(definition: Definition, trial: Trial) -> Cell:
    verdict = trial.verdict
    assert verdict is not None
    wanted = definition.shape.wanted(trial.case, verdict.answer)
    return Cell(wanted, verdict.answer, verdict.mean, verdict.argument_score)


@dataclass(frozen=True)
class Sample:
    """A row for each verdict. The weights of one case's repeats sum to 1."""

    cells: Sequence[Cell]
    cell: Indices
    group: Indices
    weight: Floats

    @property
    def group_count(self) -> int:
        return int(self.group.max(initial=-1)) + 1

    def totals(self) -> Floats:
        """The weight in each cell."""
        return np.bincount(self.cell, self.weight, len(self.cells)).astype(np.float64)

    def by_group(self, per_cell: Floats) -> Floats:
        return np.bincount(self.group, self.weight * per_cell[self.cell]).astype(np.float64)


class Tally:
    """Takes 20 bytes a verdict, so a run's figures need none of its cases in memory."""

    def __init__(self) -> None:
        self._cells: dict[Cell, int] = {}
        self._cell = array("I")
        self._group = array("Q")
        self._case = array("q")

    def add(self, cell: Cell, cluster: str, case_id: str) -> None:
        self._cell.append(self._cells.setdefault(cell, len(self._cells)))
        # A stable hash, so that intervals do not depend on the order in which replies came.
        self._group.append(int.from_bytes(blake2b(cluster.encode(), digest_size=8).digest()))
        self._case.append(hash(case_id))

    def sample(self) -> Sample:
        group = np.unique(np.array(self._group), return_inverse=True)[1]
        _, case, repeats = np.unique(np.array(self._case), return_inverse=True, return_counts=True)
        # In a fixed order, since the last digits of a sum depend on it.
        cells = sorted(self._cells, key=repr)
        renumbered = np.argsort([self._cells[cell] for cell in cells])
        return Sample(
            cells, renumbered[np.array(self._cell, dtype=np.intp)], group, 1 / repeats[case]
        )
