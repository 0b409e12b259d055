"""The records of a JSON or JSON Lines file of any size, one at a time.

A broken record costs only itself wherever line breaks show where the next one starts.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from faircall.files.reading import open_text
from faircall.files.tables import LARGEST_FILE

LONGEST_RECORD = 64 * 2**20
_CHUNK = 2**16
_GAP = re.compile(r"[\s,\ufeff]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    """Either a `value`, or the `problem` that kept it from being read."""

    line: int
    number: int
    value: Any = None
    problem: str | None = None


class _Broken(Exception):
    pass


def records(path: Path) -> Iterator[Record]:
    """Each top-level value, or each item of a top-level list. A list of messages is one record."""
    with open_text(path, LARGEST_FILE, errors="surrogateescape") as file:
        text, in_list, number = _Window(file), False, 0
        while first := text.next_character():
            if first == ("]" if in_list else "[") and (in_list or not text.at_messages()):
                in_list = not in_list
                text.advance(text.at + 1)
                continue
            number, line = number + 1, text.line
            try:
                value, end = text.value()
            except _Broken as broken:
                if text.skip_record(in_list):
                    yield Record(line, number, problem=str(broken))
                    continue
                rest = ", and nothing after it could be read" * in_list
                yield Record(line, number, problem=f"{broken}{rest}")
                return
            problem = "some bytes are not valid text" if text.has_broken_bytes(end) else None
            text.advance(end)
            yield Record(line, number, None if problem else value, problem)
        if in_list:
            yield Record(text.line, number + 1, problem="the file ends before its list does")


class _Window:
    """The part of a file that is being read."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._indent: str | None = ""
        """What stands before the current record on its line; None unless that is blank."""
        self.at = 0
        self.line = 1

    def _more(self) -> bool:
        added = self._file.read(max(_CHUNK, len(self._text) - self.at))
        if added:
            self._text, self.at = self._text[self.at :] + added, 0
        return bool(added)

    def advance(self, to: int) -> None:
        self.line += self._text.count("\n", self.at, to)
        self.at, self._indent = to, None

    def _gap_end(self, start: int) -> int:
        return _GAP.match(self._text, start).end()  # type: ignore[union-attr]

    def next_character(self) -> str:
        """Move to the next thing to read. Empty at the end of the file."""
        while True:
            end = self._gap_end(self.at)
            _, newline, last = self._text[self.at : end].rpartition("\n")
            before = "" if newline else self._indent
            self.advance(end)
            self._indent = None if before is None else before + last[:200]
            if end < len(self._text) or not self._more():
                return self._text[self.at : self.at + 1]

    def has_broken_bytes(self, end: int) -> bool:
        return not self._text.isascii() and bool(_UNDECODED.search(self._text, self.at, end))

    def at_messages(self) -> bool:
        try:
            first, _ = self.value(inside=True)
        except _Broken:
            return False
        return isinstance(first, dict) and ("role" in first or {"from", "value"} <= first.keys())

    def value(self, *, inside: bool = False) -> tuple[Any, int]:
        """The value here and its end; or with `inside`, the first item of the list here."""
        while True:
            try:
                return _decode(self._text, self._gap_end(self.at + 1) if inside else self.at)
            except json.JSONDecodeError as error:
                line = self.line + self._text.count("\n", self.at, error.pos)
                cause = f"not valid JSON ({error.msg.removesuffix(' at')}, on line {line})"
                # No token spans lines, so only an error on the last line can be the window's edge.
                if self._text.find("\n", error.pos) >= 0:
                    raise _Broken(cause) from None
            except (RecursionError, ValueError):
                raise _Broken("nested too deeply, or with too long a number") from None
            if len(self._text) - self.at >= LONGEST_RECORD:
                raise _Broken(f"over the limit of {LONGEST_RECORD:,} characters for one record")
            if not self._more():
                raise _Broken(cause)

    def skip_record(self, in_list: bool) -> bool:
        """Move to the next line that starts as this record's did. False if there is none."""
        indent = self._indent
        if in_list and indent is None:
            return False
        spread = in_list or self._text.startswith("{\n", self.at)
        start = re.compile(rf"\n(?={re.escape(indent or '')}\{{|\])" if spread else r"\n")
        while not (found := start.search(self._text, self.at)):
            self.advance(max(self.at, len(self._text) - len(indent or "") - 2))
            if not self._more():
                return False
        self.advance(found.start())
        return True
