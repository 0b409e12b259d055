"""The parts of a Chat Completions reply that the proxy passes on. It drops all others."""

import re
import time
from secrets import token_hex
from typing import Any

import msgspec
from msgspec import Struct

from faircall.guard import Check
from faircall.server.upstream import bad_upstream

ENDINGS = ("stop", "length", "tool_calls", "function_call", "content_filter")
DONE = b"[DONE]"
_LINE_END = re.compile(rb"\r\n|\r|\n")
_LARGEST_EVENT = 8 * 2**20


class ChatMessage(Struct, omit_defaults=True):
    """A message, or a stream's addition to one."""

    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    function_call: dict[str, Any] | None = None
    annotations: list[Any] | None = None


class Choice(Struct):
    index: int = 0
    message: ChatMessage | None = None
    delta: ChatMessage | None = None
    finish_reason: str | None = None

    @property
    def ending(self) -> str:
        return self.finish_reason if self.finish_reason in ENDINGS else "stop"


class Completion(Struct, omit_defaults=True):
    """A whole reply, or one event of a stream."""

    choices: list[Choice]
    id: str | None = None
    created: int | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    service_tier: str | None = None
    usage: dict[str, Any] | None = None

    @classmethod
    def read(cls, data: bytes) -> "Completion":
        try:
            return msgspec.json.decode(data, type=cls)
        except (ValueError, RecursionError):
            raise bad_upstream("sent an error, or something other than a completion") from None

    @classmethod
    def unsent(cls, model: str) -> "Completion":
        """For a request that never reached the model."""
        usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        return cls([], f"chatcmpl-{token_hex(12)}", int(time.time()), model, usage=usage)

    def with_choices(self, choices: list[dict[str, Any]], *, chunk: bool) -> dict[str, Any]:
        """This completion as JSON, with `choices` in place of its own."""
        head: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(self, choices=[]))
        if chunk and choices:
            head.pop("usage", None)
        kind = "chat.completion.chunk" if chunk else "chat.completion"
        return head | {"object": kind, "choices": choices}


def choice(
    index: int, message: dict[str, Any], ending: str | None, *, chunk: bool
) -> dict[str, Any]:
    if not chunk:
        message = {"role": "assistant", "content": None} | message
    key = "delta" if chunk else "message"
    return {"index": index, key: message, "logprobs": None, "finish_reason": ending}


def blocked(index: int, check: Check, *, chunk: bool, lead: str = "") -> dict[str, Any]:
    message = {"content": f"{lead}{check.message}"}
    why = {"status": check.status, "triggered": check.triggered}
    return choice(index, message, "content_filter", chunk=chunk) | {"faircall": why}


def event(value: Any) -> bytes:
    return b"data: " + (value if value is DONE else msgspec.json.encode(value)) + b"\n\n"


class EventReader:
    """Gives the data of each server-sent event, however the bytes are cut."""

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
        if len(self._line) + len(self._data) > _LARGEST_EVENT:
            raise ValueError("an event has no end")
        return found
