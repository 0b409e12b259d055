"""Server-sent events."""

import re
from typing import Any

import msgspec

DONE = b"[DONE]"
_LINE_END = re.compile(rb"\r\n|\r|\n")
_LARGEST = 8 * 2**20


def event(value: Any) -> bytes:
    return b"data: " + (value if value is DONE else msgspec.json.encode(value)) + b"\n\n"


class EventReader:
    """Gives the data of each event, however the bytes are cut."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._after_return = False
        self._first_line = True

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes. Raises ValueError for one without end."""
        if not chunk:
            return []
        rest = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        *ended, unfinished = _LINE_END.split(rest)
        found = []
        for end in ended:
            line, self._line = bytes(self._line) + end, bytearray()
            if self._first_line:
                line, self._first_line = line.removeprefix(b"\xef\xbb\xbf"), False
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
            elif not line and self._data:
                found.append(bytes(self._data[:-1]))
                self._data.clear()
        self._line += unfinished
        if len(self._line) + len(self._data) > _LARGEST:
            raise ValueError("an event has no end")
        return found
