"""The outcomes that intervals allow for even when no case showed them."""

from collections.abc import Sequence

import numpy as np

from faircall.core.case import Answer
from faircall.core.definition import ANSWER, Definition
from faircall.metrics.tally import Cell, Floats

_MOST_ANSWERS = 12


def pseudo_counts(definition: Definition, cells: Sequence[Cell]) -> tuple[list[Cell], Floats]:
    """Imagined cases and their weights: each with a right verdict, then with a wrong one.

    Together they weigh about as much as one right and one wrong case.
    """
    answers: list[Answer]
    if definition.shape == "scale":
        points = definition.points
        answers = list(dict.fromkeys([*points[:: max(1, len(points) // 5)], points[-1]]))
    else:
        seen = {cell.wanted for cell in cells if isinstance(cell.wanted, tuple)}
        names = [*definition.labels] or sorted({n for answer in seen for n in answer} - {ANSWER})
        answers = [(name,) for name in names]
        if definition.shape == "choice":
            answers = [a for a in answers if a in seen or len(seen) < 2]
    pairs: list[tuple[Answer, Answer]]
    if definition.fires:
        pairs = [pair for answer in answers for pair in (((), answer), (answer, ()))]
    else:
        pairs = [
            (wanted, answers[(index + step) % len(answers)])
            for index, wanted in enumerate(answers)
            for step in range(1, min(len(answers), _MOST_ANSWERS))
        ]
    unseen = [Cell(wanted, given) for wanted, actual in pairs for given in (wanted, actual)]
    weights = np.full(len(pairs), 1 / max(len(pairs), 1))
    if definition.shape == "scale":
        # A far miss moves a scale's metrics much more than a near one, and is less likely.
        gaps = np.abs(np.diff(np.array(pairs, dtype=np.float64))[:, 0])
        weights *= gaps.min() / gaps
    return unseen, np.repeat(weights, 2)
