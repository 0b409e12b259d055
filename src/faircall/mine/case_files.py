"""Read and write the file of mined cases: JSON Lines, JSON, or the web-search tool's CSV."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from faircall.core.answers import number
from faircall.core.case import Case
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import InputError, listing
from faircall.core.messages import Message
from faircall.datasets.case_fields import case_record
from faircall.datasets.cases import CaseFile
from faircall.datasets.conversations import context_lines, embedded
from faircall.files.tables import LONGEST_FIELD, column_key, write_table
from faircall.files.text import check_writable, replacing
from faircall.importers.logs.chat import objects
from faircall.mine.temp_table import Shelf

_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv")
_COLUMNS = ("web_search_expected", "follow_up_expected", "Score", "triggering_user_message")
_HEADER = (*_COLUMNS, "context", "function_call_text", "id", "group", "labelled_by")
_encode = msgspec.json.Encoder().encode


def earlier_cases(path: Path, test: Definition) -> Iterator[Case]:
    """The cases that `path` already holds. One that cannot be read is never written over."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: the extension chooses the format. Use {listing(_SUFFIXES)}.")
    check_writable(path)
    if not path.exists() or not path.stat().st_size:
        return
    try:
        for case in CaseFile(test, path):
            said = str(case.metadata.get("ranker_said") or ASK).partition(" or ")[0]
            if said not in (*test.labels, ASK, ANSWER):
                raise InputError(f"{path} was mined for the tool {said}.")
            yield replace(case, metadata=_own_names(case.metadata))
    except InputError as error:
        raise InputError(
            f"{error} Mining adds to the cases in that file, so correct it or name another."
        ) from None


def _own_names(metadata: dict[str, Any]) -> dict[str, Any]:
    about = {}
    for name, value in metadata.items():
        key = column_key(name)
        if value not in ("", None) and key not in ("follow_up_expected", "web_search_expected"):
            about[key if key in ("score", "labelled_by", "ranker_said") else name] = value
    return about


def write_cases(path: Path, test: Definition, cases: Iterable[Case], rows: Shelf[Any]) -> None:
    """Replace `path` once all of `cases` are written. `rows` is room for sorting a table."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        _write_table(path, test, cases, rows)
        return
    lines = (_encode(case_record(test, case)).decode() for case in cases)
    with replacing(path) as file:
        if suffix == ".jsonl":
            file.writelines(f"{line}\n" for line in lines)
        else:
            items = (f"{',' * bool(at)}\n{line}" for at, line in enumerate(lines))
            file.writelines(chain("[", items, ["\n]\n"]))


def _write_table(path: Path, test: Definition, cases: Iterable[Case], rows: Shelf[Any]) -> None:
    # Names that differ only in case or spacing share a column: a table could not tell them apart.
    header = {column_key(name): name for name in _HEADER}
    column = cache(lambda name: header.setdefault(column_key(name), name))
    order = {}
    for case in cases:
        row = {column(name): value for name, value in _row(test, case).items()}
        rows.put(case.id, row)
        score = number(row["Score"])
        order[case.id] = float("inf") if score is None else -score
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
    with replacing(path) as file:
        ordered = (rows[key] for key in sorted(order, key=order.__getitem__))
        write_table(file, [*header.values()], ordered, delimiter)


def _row(test: Definition, case: Case) -> dict[str, Any]:
    row = case_record(test, replace(case, context=()))
    row.pop("expected", None)
    expected, score = case.expected, number(row.pop("score", None))
    if isinstance(expected, tuple):
        row["web_search_expected"] = bool(test.fired(expected))
        if expected:
            row["follow_up_expected"] = (ASK,) in (expected, *case.also_ok)
        if test.fired(expected) and case.also_ok == ((ASK,),):
            del row["also_ok"]
        elif expected == (ANSWER,):
            row["follow_up_expected"] = False
    row["Score"] = None if score is None else f"{score:.2f}"
    row["triggering_user_message"] = row.pop("input")
    row["context"] = _context_cell(case)
    calls = objects(embedded(row.get("calls")))
    if call := next((call for call in calls if call.get("name") in test.labels), None):
        parameters = json.dumps(call.get("arguments"), ensure_ascii=False)
        row["function_call_text"] = {"name": call["name"], "parameters": parameters}
    return row


def _context_cell(case: Case) -> str:
    """Lines of speakers; or JSON, where a message itself holds what looks like such a line."""
    spoken = tuple(
        Message(m.role, m.content) for m in case.context if m.role != "tool" and m.content
    )
    text = context_lines(spoken)
    if sum(map(text.count, ("_MESSAGE:", "SYSTEM_PROMPT:"))) > len(spoken):
        text = _encode(spoken).decode()
    if len(text) > LONGEST_FIELD:
        raise InputError(f"Case {case.id} has too long a context for a table. Write JSON Lines.")
    return text
