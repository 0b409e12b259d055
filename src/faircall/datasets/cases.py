"""Case files: CSV, TSV, JSON and JSON Lines."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing, located
from faircall.datasets.case_fields import LABELLED_BY, OWN_FIELDS, PERSON, CaseReader
from faircall.files.records import json_records
from faircall.files.tables import Table, find_table
from faircall.importers.values import embedded

_JSON, _TABLES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv", ".txt")
_MOST_KEPT = 8 * 2**20


class CaseFile:
    """The cases in a file. It can be iterated again and again; a large file is read each time."""

    def __init__(
        self, definition: Definition, path: Path, columns: Mapping[str, str] | None = None
    ) -> None:
        if path.suffix.lower() not in _JSON + _TABLES:
            raise InputError(f"{path} is not a case file. Save it as CSV, TSV, JSON or JSON Lines.")
        self.path = path
        self.reader = CaseReader(definition, columns)
        self._columns = dict(columns or {})
        self._kept: list[Case] | None = None
        self._ids = UniqueIds()

    def __iter__(self) -> Iterator[Case]:
        cases = self._ids.applied(self._placed())
        if self._kept is None and self.path.is_file() and self.path.stat().st_size <= _MOST_KEPT:
            self._kept = list(cases)
        return cases if self._kept is None else iter(self._kept)

    def table(self) -> Table | None:
        """The layout of a CSV or TSV file."""
        if self.path.suffix.lower() in _JSON:
            return None
        inputs = self.reader.definition.inputs
        names = listing([f'"{self._columns.get(name, name)}"' for name in inputs], "and")
        wanted = f"{names}. Add it, or give the column's own name under `columns`"

        def has(*fields: str) -> Callable[[list[str]], bool]:
            return lambda keys: {*fields} <= {*self.reader.locate(keys)}

        # A title, or a cell of data, can also read "Text" or "question".
        with suppress(InputError):
            return find_table(self.path, has(*inputs, "expected"), wanted)
        return find_table(self.path, has(*inputs), wanted, doubtful=True)

    def _placed(self) -> Iterator[tuple[str, Case]]:
        table = self.table()
        rows = json_records(self.path) if table is None else table.rows()
        blank_is_none = table is None or self._blank_is_none(table)
        mapped = self._columns.get("expected")
        labels = self._label_column(table) if table else None
        for where, record in rows:
            place = f"{self.path}, {where if table is None else f'line {where}'}"
            if labels:
                record.setdefault(labels, "")  # Some programs leave off trailing empty cells.
            try:
                blank = blank_is_none or record.get(LABELLED_BY) == PERSON
                yield place, self.reader.read(record, blank_is_none=blank)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            if mapped and "expected" in self.reader.locate(record):
                mapped = None
        if mapped:
            raise InputError(f'{self.path}: `columns` names "{mapped}", which no case has.')

    def _label_column(self, table: Table) -> str | None:
        return self.reader.locate(name.strip() for name in table.header).get("expected")

    def _blank_is_none(self, table: Table) -> bool:
        """An empty cell means "no flags", unless the column spells that out or is all empty."""
        definition = self.reader.definition
        column = self._label_column(table)
        if definition.shape.blank is None or column is None:
            return False
        # A person's later corrections must not change what the other rows mean.
        cells = {r.get(column, "").strip() for _, r in table.rows() if r.get(LABELLED_BY) != PERSON}
        cells -= {"", "null", "?"}
        for cell in cells:
            try:
                if self.reader.answer(embedded(cell), None) == ():
                    return False
            except InputError:
                continue  # Reported with its line when the row is read.
        return bool(cells)


class UniqueIds:
    """Gives repeats of one case ids of their own, and refuses one id for different cases."""

    def __init__(self) -> None:
        self._repeats: dict[int, int] | None = None

    def applied(self, placed: Iterable[tuple[str, Case]]) -> Iterator[Case]:
        known, found = self._repeats, dict[int, int]()
        seen: dict[int, int] = {}
        counts: dict[int, int] = {}
        for index, (place, case) in enumerate(placed):
            if known is None:
                name, content = hash(case.id), hash(case.fingerprint)
                if name not in seen:
                    seen[name] = content
                elif seen[name] == content:
                    found[index] = counts[name] = counts.get(name, 1) + 1
                else:
                    raise InputError(
                        f'{place}: another case already has the id "{case.id}". '
                        "Make the ids unique, or leave them out."
                    )
            if number := (found if known is None else known).get(index):
                # Its split stays that of the first, which a new id would otherwise change.
                yield replace(case, id=f"{case.id}-{number}", split=case.assigned_split)
            else:
                yield case
        self._repeats = found


Cases = str | Path | Iterable[Case | Mapping[str, Any]]
"""A case file, or cases as Case objects or flat records. All are validated alike."""


def load_cases(
    definition: Definition, cases: Cases | None = None, columns: Mapping[str, str] | None = None
) -> Iterable[Case]:
    """`cases`, or else the definition's own, in a form that can be iterated more than once."""
    own = definition.cases
    if cases is None:
        if own is None:
            raise InputError(
                f"{definition.name} has no cases. Add `cases:` to it, or give `--cases FILE`."
            )
        return CaseFile(
            definition, definition.folder / own.file, {**own.columns, **(columns or {})}
        )
    if isinstance(cases, CaseFile):
        return cases
    if isinstance(cases, str | Path):
        if own and own.columns and not columns and _has_columns(definition, Path(cases)):
            columns = own.columns
        return CaseFile(definition, Path(cases), columns)
    reader = CaseReader(definition, columns)
    return list(UniqueIds().applied(_from_records(reader, cases)))


def _has_columns(definition: Definition, path: Path) -> bool:
    """Whether another file is laid out like the definition's own."""
    assert definition.cases is not None
    file = CaseFile(definition, path, definition.cases.columns)
    try:
        table = file.table()
        names: Any = table.header if table else next(json_records(path), ("", {}))[1]
    except InputError:
        return False
    return isinstance(names, list | dict) and {*definition.cases.columns} <= {
        *file.reader.locate(names)
    }


def _from_records(reader: CaseReader, records: Iterable[Any]) -> Iterator[tuple[str, Case]]:
    unmapped = CaseReader(reader.definition)
    for number, record in enumerate(records, 1):
        with located(place := f"case {number}"):
            case = _validated(unmapped, record) if isinstance(record, Case) else reader.read(record)
        yield place, case


def _validated(reader: CaseReader, case: Case) -> Case:
    """Read a Case as its record would be read. Its metadata is never an input or a label."""
    if not isinstance(case.inputs, Mapping) or not isinstance(case.metadata, Mapping):
        raise InputError('"inputs" and "metadata" must be dicts, as in inputs={"input": "Hello"}.')
    default = Case(inputs={})
    own = {n: getattr(case, n) for n in OWN_FIELDS if getattr(case, n) != getattr(default, n)}
    read = reader.read({**case.inputs, **own})
    return replace(read, metadata={**read.metadata, **case.metadata})
