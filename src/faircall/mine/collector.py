"""Read logs into distinct turns, accounting for every record."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from faircall.core.errors import InputError
from faircall.core.messages import ToolCall
from faircall.files.reading import start_of, suffix_of
from faircall.files.records import JSON_SUFFIXES, starts_as_json
from faircall.importers.logs.formats import Reader, unwrapped
from faircall.importers.logs.stream import records
from faircall.importers.values import embedded, first, objects
from faircall.mine.summary import Mined, Unreadable
from faircall.mine.temp_table import TempTable
from faircall.mine.turns import LoggedTurn, logged_turns, merged, with_calls

_MOST_LISTED = 1_000
# A log is anyone's JSON: a field of an unforeseen type makes its record unreadable, and no more.
_MISSHAPEN = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)


def log_files(logs: Iterable[str | Path], out: Path) -> tuple[list[Path], list[Path]]:
    """The files named and the JSON under any folder named; and the folders' other files."""
    files, skipped = list[Path](), list[Path]()
    for path in map(Path, logs):
        if path.is_dir():
            count = len(files)
            for file in sorted(path.rglob("*")):
                if file.is_file() and file.resolve() != out.resolve():
                    (files if _is_log(file, path) else skipped).append(file)
            if len(files) == count:
                raise InputError(
                    f"{path} holds no file of JSON or JSON Lines. Name the log itself."
                )
        elif path.resolve() == out.resolve():
            raise InputError(f"{out} is one of the logs, and would be lost. Name another file.")
        else:
            files.append(path)
    return files, skipped


def _is_log(file: Path, folder: Path) -> bool:
    """Rotated logs have any name, so the content decides. Hidden files need a JSON extension."""
    if suffix_of(file) in JSON_SUFFIXES:
        return True
    is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    try:
        return not is_hidden and starts_as_json(start_of(file))
    except InputError:
        return False


class LogCollector:
    """Stores each distinct turn in `turns`, and counts the records in `summary`."""

    def __init__(
        self, turns: TempTable[LoggedTurn], reader: Reader, summary: Mined, most_context: int
    ) -> None:
        self._turns = turns
        self._reader = reader
        self._summary = summary
        self._most_context = most_context
        self._turn_of: dict[tuple[str, ...], str] = {}
        """The turn of each generation, and the first turn of each trace."""
        self._tool_steps: list[tuple[tuple[str, str], tuple[ToolCall, ...]]] = []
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
        found: list[LoggedTurn] = []
        for chat in chats:
            found += (turns := [*logged_turns(chat, place, self._most_context)])
            if chat.step and turns:
                for key in (chat.step, chat.step[:1]):
                    self._turn_of.setdefault(key, turns[-1].case.id)
            elif chat.step and not chat.is_call:
                self._tool_steps.append((chat.step, chat.messages[0].tool_calls))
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

    def add_tool_steps(self) -> None:
        """Give each turn the calls that were logged as steps of their own, before it or after."""
        for step, calls in self._tool_steps:
            if key := self._turn_of.get(step) or self._turn_of.get(step[:1]):
                turn = self._turns[key]
                turn.case = replace(turn.case, metadata=with_calls(turn.case.metadata, calls))
                self._turns[key] = turn
                self.called.update(call.name for call in calls)

    def _unreadable(self, place: str, message: str) -> None:
        self._summary.unreadable_count += 1
        if len(self._summary.unreadable) < _MOST_LISTED:
            printable = message.encode(errors="replace").decode()
            self._summary.unreadable.append(Unreadable(place, printable))
