"""Where cases come from: a file in any format, a data frame, or records in memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.errors import InputError, listing, nearest
from faircall.datasets.case_fields import LABELLED_BY, OWN_FIELDS, PERSON, CaseReader
from faircall.datasets.conversations import is_conversation, refuse_media
from faircall.files import frames
from faircall.files.reading import start_of, suffix_of
from faircall.files.records import JSON_SUFFIXES, json_records, starts_as_json
from faircall.files.tables import Header, NoHeader, Table, find_table
from faircall.importers import web_search
from faircall.importers.values import embedded, paths_in, value_at

_TABLES = (".csv", ".tsv", ".txt")
_PACKED = re.compile(r"\s*(\[|\{|data:)")
_MOST_NAMES = 200

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    name: str
    records: Callable[[], Iterable[tuple[str, Any]]]
    """Each record with its place, such as "cases.csv, line 3"."""
    has_cells: bool = True
    """Whether it is or came from a table, where a value can be blank or written as JSON."""
    editable: bool = False
    table: Table | None = None


def open_file(reader: CaseReader, path: Path) -> Source:
    """The format is told by the content, and for text by the extension where there is one."""
    start, suffix, name = start_of(path), suffix_of(path), str(path)

    def numbered(unit: str, rows: Callable[[], Iterable[tuple[int, Any]]]) -> Any:
        return lambda: ((f"{name}, {unit} {number}", row) for number, row in rows())

    if start.startswith(frames.PARQUET_START):
        return Source(name, numbered("row", partial(frames.parquet_rows, path)))
    if start.startswith(frames.WORKBOOK_STARTS):
        sheet = _find(reader, partial(frames.find_sheet, path, frames.read_workbook(path)))
        return Source(name, numbered(f"sheet {sheet.name}, row", sheet.rows))
    if suffix in JSON_SUFFIXES or (suffix not in _TABLES and starts_as_json(start)):
        return Source(
            name,
            lambda: ((f"{name}, {place}", record) for place, record in json_records(path)),
            has_cells=False,
            editable=True,
        )
    table = _find(reader, partial(find_table, path))
    # Some programs leave off trailing empty cells.
    columns = [column.strip() for column in table.header if column.strip()]
    inputs = [*map(reader.locate(columns).get, reader.definition.inputs)]
    empty = {column: "" for column in columns if column not in inputs}
    rows = numbered("line", lambda: ((line, empty | row) for line, row in table.rows()))
    return Source(name, rows, editable=True, table=table)


def _find(reader: CaseReader, find: Callable[[Header], T]) -> T:
    inputs = reader.definition.inputs
    columns = [reader.columns.get(name, name) for name in inputs]
    wanted = listing([f'"{column}"' for column in columns], "and")

    def has(*fields: str) -> Callable[[list[str]], bool]:
        return lambda keys: {*fields} <= {*reader.locate(keys)}

    # A title, or a cell of data, can also read "Text" or "question".
    with suppress(NoHeader):
        return find(Header(has(*inputs, "expected"), wanted))
    try:
        return find(Header(has(*inputs), wanted, doubtful=True))
    except NoHeader as error:
        there = reader.locate(error.cells)
        lacking = next((c for n, c in zip(inputs, columns, strict=True) if n not in there), "")
        hint = nearest(lacking, error.cells, or_list=False)
        raise InputError(
            f"{error} {hint}{' ' * bool(hint)}Add the column, or give its own name under `columns`."
        ) from None


def in_memory(rows: Iterable[tuple[int, Any]]) -> Source:
    """Numbered records and Case objects."""
    placed = [
        (f"case {number}", frames.plain_record(row) if isinstance(row, Mapping) else row)
        for number, row in rows
    ]
    return Source("the cases given", lambda: placed)


def read_cases(reader: CaseReader, source: Source) -> Iterator[tuple[str, Case]]:
    """Each case with its place. Raises InputError, at the end, for a mapping that none matched."""
    blank_is_none = not source.has_cells or _blank_is_none(reader, source)
    unmatched, names = dict(reader.columns), dict[str, None]()
    unmapped = CaseReader(reader.definition)
    for place, record in source.records():
        try:
            if isinstance(record, Case):
                case = _validated(unmapped, record)
            elif isinstance(record, dict):
                blank = blank_is_none or record.get(LABELLED_BY) == PERSON
                case = reader.read(prepared(reader, source, record), blank_is_none=blank)
            else:
                case = reader.read(record)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        if unmatched and isinstance(record, Mapping):
            for field, name in reader.locate(record).items():
                if name in record or value_at(record, name) is not None:
                    unmatched.pop(field, None)
            if unmatched and len(names) < _MOST_NAMES:
                names |= dict.fromkeys(paths_in(record))
        yield place, case
    if unmatched and names:
        column = next(iter(unmatched.values()))
        raise InputError(
            f'{source.name}: `columns` names "{column}", which no case has. '
            + nearest(column, names)
        )


def prepared(reader: CaseReader, source: Source, record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Unpack inputs that a cell holds as JSON messages. A live text is never read this way."""
    where = reader.locate(record)
    for name in reader.definition.inputs:
        text = (column := where.get(name, "")) and value_at(record, column)
        # A mined message is what a user typed, whatever it looks like.
        if not isinstance(text, str) or not _PACKED.match(text) or column == web_search.MESSAGE:
            continue
        value = embedded(text) if source.has_cells else text
        try:
            refuse_media(value)
        except InputError as error:
            raise InputError(f'"{column}" {error}') from None
        if isinstance(value, list) and is_conversation(value):
            record = {**record, column: value}
    return record


def _blank_is_none(reader: CaseReader, source: Source) -> bool:
    """An empty cell means "no flags", unless the column spells that out or is all empty."""
    if reader.definition.shape.blank is None:
        return False
    cells = set()
    for _, record in source.records():
        # A person's later corrections must not change what the other rows mean.
        if not isinstance(record, Mapping) or record.get(LABELLED_BY) == PERSON:
            continue
        column = reader.locate(record).get("expected")
        if isinstance(cell := column and value_at(record, column), list | tuple | dict):
            return False  # A column of lists has the empty list for "no flags".
        cells.add("" if cell is None else str(cell).strip())
    cells -= {"", "null", "?"}
    for text in cells:
        with suppress(InputError):  # Reported with its place when the row is read.
            if reader.answer(embedded(text), None) == ():
                return False
    return bool(cells)


def _validated(reader: CaseReader, case: Case) -> Case:
    """Read a Case as its record would be read. Its metadata is never an input or a label."""
    if not isinstance(case.inputs, Mapping) or not isinstance(case.metadata, Mapping):
        raise InputError('"inputs" and "metadata" must be dicts, as in inputs={"input": "Hello"}.')
    default = Case(inputs={})
    own = {n: getattr(case, n) for n in OWN_FIELDS if getattr(case, n) != getattr(default, n)}
    read = reader.read({**case.inputs, **own})
    return replace(read, metadata={**read.metadata, **case.metadata})
