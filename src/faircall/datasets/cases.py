"""Load cases from one file or several, a data frame or records, and give each its own id."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.datasets.case_fields import CaseReader
from faircall.datasets.sources import Source, in_memory, open_file, read_cases
from faircall.files.frames import frame_rows
from faircall.files.reading import is_piped

_MOST_KEPT = 8 * 2**20

Placed = Callable[[], Iterable[tuple[str, Case]]]
"""Reads cases from the start, each with its place."""


class UniqueIds:
    """Gives repeats of an id the ids `ID-2`, `ID-3` and so on, passing over any that are taken.

    `strict` refuses one id on two different cases.
    """

    def __init__(self, placed: Placed, *, strict: bool = True) -> None:
        self._placed, self._strict = placed, strict
        self._renamed: dict[int, str] | None = None

    def __iter__(self) -> Iterator[Case]:
        known, renamed = self._renamed, dict[int, str]()
        seen: dict[int, int] = {}
        counts: dict[int, int] = {}
        for index, (place, case) in enumerate(self._placed()):
            if known is None and (name := hash(case.id)) not in seen:
                seen[name] = hash(case.fingerprint)
            elif known is None:
                if self._strict and seen[name] != hash(case.fingerprint):
                    raise InputError(
                        f'{place}: another case already has the id "{case.id}". '
                        "Make the ids unique, or leave them out."
                    )
                counts[name] = counts.get(name, 1) + 1
                while hash(f"{case.id}-{counts[name]}") in self._taken:
                    counts[name] += 1
                renamed[index] = f"{case.id}-{counts[name]}"
            new = (renamed if known is None else known).get(index)
            # The split stays that of the old id, which the new one would otherwise change.
            yield replace(case, id=new, split=case.assigned_split) if new else case
        self._renamed = renamed if known is None else known

    @cached_property
    def _taken(self) -> set[int]:
        """The ids, further down too, that a new one could equal. Read only if there is a repeat."""
        return {hash(case.id) for _, case in self._placed() if "-" in case.id}


class CaseFile:
    """The cases in a file. It can be iterated again and again; a large file is read each time."""

    def __init__(
        self, definition: Definition, path: Path, columns: Mapping[str, str] | None = None
    ) -> None:
        self.path = path
        self.reader = CaseReader(definition, columns)
        self._kept: list[Case] | None = None
        self._cases = UniqueIds(lambda: read_cases(self.reader, self.source))

    @cached_property
    def source(self) -> Source:
        return open_file(self.reader, self.path)

    def __iter__(self) -> Iterator[Case]:
        if self._kept is None and self.path.is_file() and self.path.stat().st_size <= _MOST_KEPT:
            self._kept = list(self._cases)
        return iter(self._cases if self._kept is None else self._kept)


def joined(parts: Sequence[Iterable[Case]]) -> Iterable[Case]:
    """The cases of several files in order. Files may number their cases alike."""
    if len(parts) == 1:
        return parts[0]
    return UniqueIds(lambda: (("", case) for part in parts for case in part), strict=False)


class CaseFiles:
    """The cases in one file or several."""

    def __init__(self, files: Iterable[CaseFile]) -> None:
        self.files = [*{file.path.resolve(): file for file in files}.values()]
        self._cases = joined(self.files)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)


def files_in(cases: Iterable[Case]) -> list[Path]:
    """The files on disk that `load_cases` read."""
    files = cases.files if isinstance(cases, CaseFiles) else []
    return [file.path for file in files if not is_piped(file.path)]


def columns_in(cases: Iterable[Case]) -> dict[str, dict[str, str]]:
    """For each file that `load_cases` read with a mapping of columns, that mapping."""
    files = cases.files if isinstance(cases, CaseFiles) else []
    return {str(file.path.absolute()): file.reader.columns for file in files if file.reader.columns}


Cases = str | Path | Iterable[str | Path] | Iterable[Case | Mapping[str, Any]]
"""A case file or several, a data frame, or Case objects or flat records. All are checked alike."""


def load_cases(
    definition: Definition, cases: Cases | None = None, columns: Mapping[str, str] | None = None
) -> Iterable[Case]:
    """`cases`, or else the definition's own, in a form that can be iterated more than once."""
    if isinstance(cases, CaseFiles):
        return cases
    if cases is None:
        if not definition.cases:
            raise InputError(
                f"{definition.name} has no cases. Add `cases:` to it, or give `--cases FILE`."
            )
        return CaseFiles(
            CaseFile(definition, definition.folder / own.file, {**own.columns, **(columns or {})})
            for own in definition.cases
        )
    if (rows := frame_rows(cases)) is None:
        items: list[Any] = [cases] if isinstance(cases, str | Path) else list(cases)
        if items and all(isinstance(item, str | Path) for item in items):
            return CaseFiles(_other_file(definition, Path(item), columns) for item in items)
        rows = [*enumerate(items, 1)]
    reader, source = CaseReader(definition, columns), in_memory(rows)
    return list(UniqueIds(lambda: read_cases(reader, source)))


def _other_file(definition: Definition, path: Path, columns: Mapping[str, str] | None) -> CaseFile:
    """One of the definition's files keeps its mapping, with `columns` on top. Another file that is
    laid out like one of them is read like it, unless `columns` is given."""
    for own in definition.cases:
        if (definition.folder / own.file).resolve() == path.resolve():
            return CaseFile(definition, path, {**own.columns, **(columns or {})})
    for own in () if columns else definition.cases:
        if own.columns and _has_its_columns(file := CaseFile(definition, path, own.columns)):
            return file
    return CaseFile(definition, path, columns)


def _has_its_columns(file: CaseFile) -> bool:
    try:
        _, record = next(iter(file.source.records()), ("", None))
    except InputError:
        return False
    return isinstance(record, dict) and {*file.reader.columns} <= {*file.reader.locate(record)}
