"""A console on which users' text is never markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from faircall.report.words import inert


def open_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, 120) if console.is_terminal else 120
    return console


def styled(text: str, style: str = "") -> Text:
    return Text(inert(text), style)


def table(
    header: Sequence[str], rows: Iterable[Sequence[str | Text]], *, numbers: Iterable[int] = ()
) -> Table:
    """`numbers` are the columns to align right."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    right = set(numbers)
    for index, name in enumerate(header):
        justify = "right" if index in right else "left"
        made.add_column(styled(name), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        made.add_row(*(styled(cell) if isinstance(cell, str) else cell for cell in row))
    return made


def section(console: Console, heading: str, *parts: Table | Text) -> None:
    console.print()
    if heading:
        console.print(styled(heading, "bold"))
    for part in parts:
        console.print(part)
