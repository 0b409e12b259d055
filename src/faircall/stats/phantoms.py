"""The outcomes that intervals allow for even when no case showed them."""

from collections.abc import Sequence

from faircall.core.case import Answer
from faircall.core.definition import ANSWER, Definition
from faircall.stats.tally import Cell

_MOST_ANSWERS = 12


def possible_mistakes(definition: Definition, cells: Sequence[Cell]) -> list[tuple[Cell, Cell]]:
    """Pairs of a right and a wrong verdict on one imagined case."""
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
    return [(Cell(wanted, wanted), Cell(wanted, actual)) for wanted, actual in pairs]
