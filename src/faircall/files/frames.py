"""Rows of workbooks, Parquet files and data frames, as plain Python values."""

import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from faircall.core.errors import InputError, listing, missing_extra
from faircall.files.reading import open_bytes
from faircall.files.tables import LARGEST_FILE, TITLE_LINES, Header, NoHeader

LARGEST_WORKBOOK = 256 * 2**20
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_START = b"PAR1"

Record = dict[str, Any]


def is_missing(value: Any) -> bool:
    """Whether `value` is NaN, NaT or pandas' NA."""
    if isinstance(value, float | date):
        return value != value
    return value is not None and value is getattr(sys.modules.get("pandas"), "NA", None)


def plain_value(value: Any) -> Any:
    """`value` without the types of NumPy and pandas. A missing value is None, a time is text."""
    if value is None or type(value) in (str, int, bool):
        return value
    if hasattr(value, "tolist"):
        # In nanoseconds, NumPy's times would come out as numbers.
        is_time = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        value = (value.astype("datetime64[us]") if is_time else value).tolist()
    if is_missing(value):
        return None
    if isinstance(value, Mapping):
        return {name: plain_value(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain_value, value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | timedelta) else value


def plain_record(record: Mapping[Any, Any]) -> Record:
    """A record whose missing values are empty cells, as they were in its file."""
    cells = {str(name): (value, plain_value(value)) for name, value in record.items()}
    return {
        name: "" if plain is None and value is not None else plain
        for name, (value, plain) in cells.items()
    }


def _cell(value: Any) -> Any:
    """Workbooks hold all numbers as floats, and so does pandas in a column with gaps."""
    value = plain_value(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "" if value is None else _without_nulls(value)


def _without_nulls(value: Any) -> Any:
    """Arrow gives every object in a column the keys of all the others."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value


def _filled(rows: Iterable[Mapping[Any, Any]], first: int = 1) -> Iterator[tuple[int, Record]]:
    for number, row in enumerate(rows, first):
        record = {str(name).strip(): _cell(value) for name, value in row.items()}
        if any(not isinstance(cell, str) or cell.strip() for cell in record.values()):
            yield number, record


def frame_rows(frame: Any) -> list[tuple[int, Record]] | None:
    """The numbered rows of a pandas, Polars or Arrow table; None for any other object."""
    library = type(frame).__module__.partition(".")[0]
    if library == "polars":
        return [*_filled(frame.lazy().collect().to_dicts())]
    if library == "pyarrow":
        return [*_filled(frame.to_pylist())]
    if not (hasattr(frame, "columns") and hasattr(frame, "to_dict") and hasattr(frame, "index")):
        return None
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f'The frame has two columns named "{twice}". Rename one.')
    named = [name for name in frame.index.names if name and name not in frame.columns]
    return [*_filled((frame.reset_index(named) if named else frame).to_dict("records"))]


def parquet_rows(path: Path) -> Iterator[tuple[int, Record]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra(f"{path} is Parquet, which", "parquet") from None
    with open_bytes(path, LARGEST_FILE) as file:
        try:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(1024)
            yield from _filled(row for batch in batches for row in batch.to_pylist())
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(
                f"{path} is not a whole Parquet file ({error}). Copy it again."
            ) from None


@dataclass(frozen=True)
class Sheet:
    """A worksheet's cells, as the text that a CSV file of it would hold."""

    name: str
    cells: list[list[str]]
    header_line: int

    def rows(self) -> Iterator[tuple[int, Record]]:
        """Each row that is not empty, with its number."""
        header, *rest = self.cells[self.header_line - 1 :]
        for number, row in enumerate(rest, self.header_line + 1):
            if row != header and any(map(str.strip, row)):
                yield number, {n.strip(): c for n, c in zip(header, row, strict=True) if n.strip()}


def read_workbook(path: Path) -> dict[str, list[list[str]]]:
    """The cells of each visible sheet of an Excel or OpenDocument file."""
    import python_calamine as calamine

    with open_bytes(path, LARGEST_WORKBOOK) as file:
        content = io.BytesIO(file.read(LARGEST_WORKBOOK))
    try:
        book = calamine.CalamineWorkbook.from_filelike(content)
        shown = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
        names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
        sheets = {
            n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False)
            for n in names
        }
    except calamine.CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it as .xlsx with no password, "
            "or as CSV."
        ) from None
    return {n: [[str(_cell(cell)) for cell in row] for row in rows] for n, rows in sheets.items()}


def find_sheet(path: Path, sheets: dict[str, list[list[str]]], header: Header) -> Sheet:
    """The one sheet that has such a header."""
    found = []
    for name, rows in sheets.items():
        for number, (above, row) in enumerate(
            zip([[], *rows], rows[:TITLE_LINES], strict=False), 1
        ):
            if header.matches(f"{path}, sheet {name}, row {number}", row, above):
                found.append(Sheet(name, rows, number))
                break
    if not found:
        raise NoHeader(
            path, header.wanted, (r for rows in sheets.values() for r in rows[:TITLE_LINES])
        )
    if len(found) > 1:
        names = listing([f'"{sheet.name}"' for sheet in found], "and")
        raise InputError(
            f"{path} has cases in the sheets {names}. Hide all but one, or save each as a file."
        )
    return found[0]
