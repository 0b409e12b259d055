"""Render tables on a console where users' text is never markup."""

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from faircall.report.table import Cell, Table, as_cell
from faircall.report.words import inert, with_interval

_STYLES = {"strong": "bold", "muted": "dim", "good": "green", "bad": "red", "warn": "yellow"}


def open_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    console.width = min(console.width, 120) if console.is_terminal else 120
    return console


def styled(text: str, style: str = "") -> Text:
    return Text(inert(text), style)


def print_table(console: Console, table: Table) -> None:
    if table.heading:
        console.print(_text(table.heading), style="bold")
    drawn = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for index, name in enumerate(table.columns):
        right = index in table.numbers
        drawn.add_column(_text(name), justify="right" if right else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_text, row))
    if table.rows:
        console.print(drawn)
    if table.footnote:
        console.print(styled(table.footnote))


def print_tables(console: Console, *tables: Table | None) -> None:
    """Print each table that is not None, after a blank line."""
    for table in filter(None, tables):
        console.print()
        print_table(console, table)


def _text(value: str | Cell) -> Text:
    cell = as_cell(value)
    text = cell.text or (with_interval(cell.metric) if cell.metric else "")
    line = styled(" ".join(filter(None, (text, cell.user))), _STYLES.get(cell.tone, ""))
    return Text.assemble(line, styled(f"\n{cell.note}" if cell.note else "", "dim"))
