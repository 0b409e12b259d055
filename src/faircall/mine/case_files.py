"""Read and write the file of mined cases: JSON Lines, JSON, or the web-search tool's CSV."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from faircall.core.case import Case, column_key
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import InputError, listing
from faircall.core.spelling import number
from faircall.datasets.case_fields import case_record
from faircall.datasets.cases import CaseFile
from faircall.files.tables import write_table
from faircall.files.writing import check_writable, replacing
from faircall.importers import web_search
from faircall.mine.temp_table import TempTable

_TABLES = (".csv", ".tsv")
_SUFFIXES = (".jsonl", ".json", *_TABLES)
_HEADER = (*web_search.MINED_COLUMNS, "id", "group", "labelled_by")


def earlier_cases(path: Path, test: Definition) -> Iterator[Case]:
    """The cases that `path` already holds. One that cannot be read is never written over."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: the extension chooses the format. Use {listing(_SUFFIXES)}.")
    check_writable(path)
    if not path.exists() or not path.stat().st_size:
        return
    try:
        for case in CaseFile(test, path):
            predicted = str(case.metadata.get("ranker_said") or ASK).partition(" or ")[0]
            if predicted not in (*test.labels, ASK, ANSWER):
                raise InputError(f"{path} was mined for the tool {predicted}.")
            yield replace(case, metadata=_own_names(case.metadata))
    except InputError as error:
        raise InputError(
            f"{error} Mining adds to the cases in that file, so correct it or name another."
        ) from None


def _own_names(metadata: dict[str, Any]) -> dict[str, Any]:
    about = {}
    for name, value in metadata.items():
        key = column_key(name)
        if value not in ("", None) and key not in (web_search.FOLLOW_UP, web_search.EXPECTED):
            about[key if key in ("score", "labelled_by", "ranker_said") else name] = value
    return about


def as_written(path: Path, case: Case) -> Case:
    """`case` with the earlier turns that `path` can hold: a table has no tool calls or results."""
    is_table = path.suffix.lower() in _TABLES
    return replace(case, context=web_search.spoken_turns(case)) if is_table else case


def write_cases(path: Path, test: Definition, cases: Iterable[Case]) -> None:
    """Replace `path` once all of `cases` are written."""
    suffix = path.suffix.lower()
    if suffix in _TABLES:
        _write_table(path, test, cases)
        return
    lines = (msgspec.json.encode(case_record(test, case)).decode() for case in cases)
    with replacing(path, private=True) as file:
        if suffix == ".jsonl":
            file.writelines(f"{line}\n" for line in lines)
        else:
            items = (f"{',' * bool(at)}\n{line}" for at, line in enumerate(lines))
            file.writelines(chain("[", items, ["\n]\n"]))


def _write_table(path: Path, test: Definition, cases: Iterable[Case]) -> None:
    # Names that differ only in case or spacing share a column: a table could not tell them apart.
    header = {column_key(name): name for name in _HEADER}
    column = cache(lambda name: header.setdefault(column_key(name), name))
    order, delimiter = {}, "\t" if path.suffix.lower() == ".tsv" else ","
    with closing(TempTable[Any](Any)) as rows, replacing(path, private=True) as file:
        for case in cases:
            row = web_search.mined_row(test, case, case_record(test, replace(case, context=())))
            rows[case.id] = row = {column(name): value for name, value in row.items()}
            score = number(row[web_search.SCORE])
            order[case.id] = float("inf") if score is None else -score
        ordered = (rows[key] for key in sorted(order, key=order.__getitem__))
        write_table(file, [*header.values()], ordered, delimiter)
