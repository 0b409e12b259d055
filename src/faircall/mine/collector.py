"""Read logs into distinct turns, accounting for every record."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from faircall.core.errors import InputError
from faircall.importers.logs.formats import Reader, unwrapped
from faircall.importers.logs.stream import records
from faircall.importers.values import embedded, first, objects
from faircall.mine.summary import Mined, Unreadable
from faircall.mine.temp_table import TempTable
from faircall.mine.turns import LoggedTurn, logged_turns, merged

_MOST_LISTED = 1_000
_SUFFIXES = (".json", ".jsonl", ".ndjson")
# A log is anyone's JSON: a field of an unforeseen type makes its record unreadable, and no more.
_MISSHAPEN = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)


def log_files(logs: Iterable[str | Path], out: Path) -> list[Path]:
    """The files named, and the JSON files under any folder named."""
    files = []
    for path in map(Path, logs):
        if path.is_dir():
            inside = (f for f in sorted(path.rglob("*")) if f.suffix.lower() in _SUFFIXES)
            found = [file for file in inside if file.is_file() and file.resolve() != out.resolve()]
            if not found:
                raise InputError(f"{path} holds no .json or .jsonl file. Name the log itself.")
            files += found
        elif path.resolve() == out.resolve():
            raise InputError(f"{out} is one of the logs, and would be lost. Name another file.")
        else:
            files.append(path)
    return files


class LogCollector:
    """Stores each distinct turn in `turns`, and counts the records in `summary`."""

    def __init__(
        self, turns: TempTable[LoggedTurn], reader: Reader, summary: Mined, most_context: int
    ) -> None:
        self._turns = turns
        self._reader = reader
        self._summary = summary
        self._most_context = most_context
        self.called = Counter[str]()
        self.description: str | None = None
        """What the logs say that the summary's tool does."""

    def read(self, path: Path) -> None:
        previous_line = 0
        for line, number, value, problem in records(path):
            # Where records share a line, the line alone would not find one.
            place = f"{path}, line {line}" + f", record {number}" * (line == previous_line)
            previous_line = line
            if problem:
                self._summary.record_count += 1
                self._unreadable(place, problem)
                continue
            try:
                items = list(unwrapped(value))
            except _MISSHAPEN:
                items = [value]
            for index, item in enumerate(items, 1):
                self._record(item, place if item is value else f"{place}, item {index}")

    def _record(self, value: Any, place: str) -> None:
        self._summary.record_count += 1
        try:
            try:
                self._add(value, place)
            except UnicodeEncodeError:
                # Loggers that cut text short leave half of an emoji behind.
                whole = json.dumps(value, ensure_ascii=False).encode(errors="replace")
                self._add(json.loads(whole), place)
        except InputError as error:
            self._unreadable(place, str(error))
        except _MISSHAPEN as error:
            self._unreadable(place, f"a field is not as its format defines it ({error!r})")

    def _add(self, value: Any, place: str) -> None:
        chats, summary = self._reader.chats(value), self._summary
        found = [each for chat in chats for each in logged_turns(chat, place, self._most_context)]
        for new in found:
            if is_new := self._turns.insert(new.case.id, new):
                summary.shortened_count += new.shortened
            elif better := merged(self._turns[new.case.id], new):
                self._turns[new.case.id] = better
            summary.turn_count += 1
            summary.duplicate_count += not is_new
            for name in new.case.metadata.get("called", ()):
                self.called[name] += 1
        summary.without_turn_count += not found
        for chat in chats:
            for tool in objects(embedded(chat.tools)) if self.description is None else ():
                if first(function := tool.get("function") or tool, "name") == summary.tool:
                    self.description = str(first(function, "description") or "")

    def _unreadable(self, place: str, message: str) -> None:
        self._summary.unreadable_count += 1
        if len(self._summary.unreadable) < _MOST_LISTED:
            printable = message.encode(errors="replace").decode()
            self._summary.unreadable.append(Unreadable(place, printable))
