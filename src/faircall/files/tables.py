"""CSV and TSV as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from faircall.core.case import column_key
from faircall.core.errors import InputError, excerpt
from faircall.files.reading import open_text, suffix_of

LARGEST_FILE = 16 * 2**30
LONGEST_FIELD = 4 * 2**20
TITLE_LINES = 50
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header: list[str]
    header_line: int
    spaced: bool = False
    """Whether a space follows each separator."""

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row that is not empty, with the line that it starts on."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_FIELD))
        with open_text(self.path, LARGEST_FILE, newline="") as file:
            ending = [*islice(file, self.header_line)][-1][-2:]
            reader = csv.reader(
                file, delimiter=self.delimiter, skipinitialspace=self.spaced, strict=True
            )
            while True:
                line = self.header_line + reader.line_num + 1
                try:
                    cells = next(reader, None)
                except csv.Error as error:
                    raise self._broken(line, self.header_line + reader.line_num, error) from None
                if cells is None:
                    return
                if not any(cell.strip() for cell in cells) or cells in (self.header, ["```"]):
                    continue
                if any(cell.strip() for cell in cells[len(self.header) :]):
                    raise InputError(
                        f"{self.path}, line {line}: {len(cells)} cells under {len(self.header)} "
                        f"columns. Put quotes around text that holds {self.delimiter!r}, and "
                        "double any quote inside it."
                    )
                if ending.endswith(("\r\n", "\r")):
                    cells = [cell.replace("\r\n", "\n").replace("\r", "\n") for cell in cells]
                named = zip(self.header, cells, strict=False)
                yield line, {name.strip(): _unescaped(cell) for name, cell in named if name.strip()}

    def _broken(self, start: int, reached: int, error: csv.Error) -> InputError:
        if "field limit" in str(error):
            cause = f"a cell is over the limit of {LONGEST_FIELD:,} characters. Shorten it"
            return InputError(f"{self.path}, line {start}: {cause}, or close its quote.")
        place = f"line {start}" if reached <= start else f"line {reached}"
        row = "" if reached <= start else f" in the row that starts on line {start}"
        return InputError(
            f"{self.path}, {place}: broken quoting{row} ({error}). "
            'Close the quote, and write any quote inside a cell twice, as "".'
        )


class NoHeader(InputError):
    """No row has the columns wanted. `cells` holds what the first rows do have."""

    def __init__(self, path: Path, wanted: str, rows: Iterable[list[str]]) -> None:
        filled = [row for row in rows if any(cell.strip() for cell in row)]
        first = excerpt(", ".join(filled[0])) if filled else None
        found = f'Its first row is "{first}".' if first else "The file is empty."
        super().__init__(f"{path}: no header row has {wanted}. {found}")
        self.cells = [cell.strip() for row in filled[:5] for cell in row]


@dataclass(frozen=True)
class Header:
    """How to recognise a header row below any title."""

    fits: Callable[[list[str]], bool]
    """Is given the row's cells as column keys."""
    wanted: str
    doubtful: bool = False
    """Whether a row of data could fit too. A header is then wider than the row just above it."""

    def matches(self, place: str, cells: list[str], above: list[str]) -> bool:
        keys = [column_key(cell) for cell in cells if cell.strip()]
        if not self.fits(keys):
            return False
        if self.doubtful and sum(bool(cell.strip()) for cell in above) >= max(2, len(keys)):
            return False
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f'{place}: two columns are named "{twice[0]}". Rename one.')
        return True


def find_table(path: Path, header: Header) -> Table:
    """Find the separator and the first row that is a header."""
    with open_text(path, LARGEST_FILE, newline="") as file:
        lines = [file.readline(LONGEST_FIELD) for _ in range(TITLE_LINES)]
    delimiters = "\t,;|" if suffix_of(path) == ".tsv" else ",;\t|"
    seen = []
    for number, line in enumerate(lines, 1):
        # Under the wrong separator a header is one long cell, so the most columns win.
        splits = [(_cells(line, delimiter), delimiter) for delimiter in delimiters]
        splits.sort(key=lambda split: -len(split[0]))
        seen.append(splits[0][0])
        for cells, delimiter in splits:
            spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            cells = _cells(line, delimiter, spaced=spaced)
            above = _cells(lines[number - 2], delimiter) if number > 1 else []
            if header.matches(f"{path}, line {number}", cells, above):
                return Table(path, delimiter, cells, number, spaced)
    raise NoHeader(path, header.wanted, seen)


def _cells(line: str, delimiter: str, *, spaced: bool = False) -> list[str]:
    return next(csv.reader([line[:65_536]], delimiter=delimiter, skipinitialspace=spaced), [])


def cell(value: Any) -> str:
    """A value as text that no spreadsheet will run as a formula. Reading undoes the escape."""
    if value is None:
        return ""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def _unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def write_table(
    file: TextIO, header: Sequence[str], rows: Iterable[dict[str, Any]], delimiter: str = ","
) -> None:
    # Every text is quoted: a spreadsheet that splits on ";" must not find a formula inside a cell.
    quoted = csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerow(map(cell, header))
    quoted.writerows([cell(row.get(name)) for name in header] for row in rows)
