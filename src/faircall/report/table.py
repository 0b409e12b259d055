"""A table as plain data, which the terminal, Markdown and HTML each render."""

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from faircall.metrics.quality import Metric

Tone = Literal["plain", "strong", "muted", "good", "bad", "warn"]


class Cell(NamedTuple):
    """Users' text goes in `user` or `note`, never in `text`: Markdown sets those two as code."""

    text: str = ""
    tone: Tone = "plain"
    user: str = ""
    """Follows `text` on the same line."""
    note: str = ""
    """A second, dim line."""
    metric: "Metric | None" = None
    """Written with its interval, unless there is `text`. HTML also draws it on `axis`."""
    axis: tuple[float, float] = (0, 1)


class Table(NamedTuple):
    """A `str` stands for a cell with only `text`. A table without rows shows only its heading."""

    heading: str | Cell
    columns: Sequence[str | Cell]
    rows: Sequence[Sequence[str | Cell]]
    numbers: Container[int] = ()
    """The columns to align right."""
    footnote: str = ""


def as_cell(value: str | Cell) -> Cell:
    return Cell(value) if isinstance(value, str) else value
