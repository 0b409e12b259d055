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
from faircall.files.text import open_text

LARGEST_FILE = 16 * 2**30
LONGEST_FIELD = 4 * 2**20
_TITLE_LINES = 50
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


def find_table(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str, *, doubtful: bool = False
) -> Table:
    """Find the separator and the header, below any title, as the first row that `is_header`.

    `doubtful`: a row of data could pass too, so it must be wider than the row just above it.
    """
    with open_text(path, LARGEST_FILE, newline="") as file:
        lines = [file.readline(LONGEST_FIELD) for _ in range(_TITLE_LINES)]
    delimiters = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    for number, line in enumerate(lines, 1):
        # Under the wrong separator a header is one long cell, so the most columns win.
        splits = [(_cells(line, delimiter), delimiter) for delimiter in delimiters]
        splits.sort(key=lambda split: -len(split[0]))
        for cells, delimiter in splits:
            spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
            cells = _cells(line, delimiter, spaced=spaced)
            if is_header([column_key(cell) for cell in cells]):
                keys = [column_key(cell) for cell in cells if cell.strip()]
                above = _cells(lines[number - 2], delimiter) if number > 1 else []
                if doubtful and sum(bool(cell.strip()) for cell in above) >= max(2, len(keys)):
                    continue
                if twice := [key for key in keys if keys.count(key) > 1]:
                    raise InputError(
                        f'{path}, line {number}: two columns are named "{twice[0]}". Rename one.'
                    )
                return Table(path, delimiter, cells, number, spaced)
    first = next((line for line in lines if line.strip()), None)
    found = f'Its first line is "{excerpt(first)}".' if first else "The file is empty."
    raise InputError(f"{path}: no header row has {wanted}. {found}")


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
