"""Read and write Chat Completions replies, whole or as server-sent events."""

import re
import time
from secrets import token_hex
from typing import Any

import msgspec
from msgspec import Struct

from faircall.guard import Check
from faircall.server.upstream import UpstreamError, bad_upstream

Json = dict[str, Any]

DONE = b"[DONE]"
_HEAD = ("id", "created", "model", "system_fingerprint", "service_tier")
# OpenAI's `obfuscation` pads an event to hide its size, and the proxy cuts events anew.
_COMPLETION_KEYS = {*_HEAD, "object", "choices", "usage", "obfuscation"}
_CHOICE_KEYS = {"index", "message", "delta", "logprobs", "finish_reason"}
_ENDINGS = {each: each for each in ("stop", "length", "tool_calls", "function_call")}
_ENDINGS |= dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "stop")
_ENDINGS |= dict.fromkeys(("max_tokens", "model_length"), "length")
_ENDINGS |= {"tool_use": "tool_calls", "content_filter": "content_filter"}
_LINE_END = re.compile(rb"\r\n|\r|\n")
_LARGEST_EVENT = 8 * 2**20


class _Message(Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Json] | None = None
    function_call: Json | None = None
    annotations: list[Any] | None = None


class _Choice(Struct):
    index: int = 0
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None


class _Completion(Struct):
    """The types of the fields that the proxy reads."""

    choices: list[_Choice] | None = None
    id: str | None = None
    created: int | float | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    service_tier: str | None = None
    usage: Json | None = None


MESSAGE_KEYS = frozenset(_Message.__struct_fields__)


def read_completion(data: bytes, count: int) -> Json:
    """A reply of up to `count` choices, or one event of it, with its endings in OpenAI's words.

    Raises UpstreamError if it reports an error, and HttpError if it is malformed or ends oddly.
    """
    try:
        found: Json = msgspec.json.decode(data, type=Json)
        if found.get("error") or found.get("object") == "error":
            raise UpstreamError(found)
        msgspec.convert(found, _Completion)
    except (ValueError, RecursionError):
        raise bad_upstream("sent something other than a completion") from None
    for each in found.get("choices") or ():
        if each.get("error"):
            raise UpstreamError(each)
        if not 0 <= each.setdefault("index", 0) < count:
            raise bad_upstream("sent a choice that was not asked for")
        if ending := each.get("finish_reason"):
            if ending.lower() not in _ENDINGS:
                said = f'"{ending}"' if re.fullmatch(r"\w{1,40}", ending) else "an unknown reason"
                raise bad_upstream(f"ended its reply with {said}")
            each["finish_reason"] = _ENDINGS[ending.lower()]
    return found


def head_of(completion: Json) -> Json:
    """The ids and names that go with every event."""
    return {key: completion[key] for key in _HEAD if key in completion}


def extras_of(completion: Json) -> Json:
    """A vendor's own fields."""
    return {k: v for k, v in completion.items() if k not in _COMPLETION_KEYS and v is not None}


def choice_extras_of(given: Json) -> Json:
    return {k: v for k, v in given.items() if k not in _CHOICE_KEYS and v is not None}


def new_head(model: str) -> Json:
    """For a request that never reached the model."""
    return {"id": f"chatcmpl-{token_hex(12)}", "created": int(time.time()), "model": model}


def with_choices(head: Json, choices: list[Json], *, chunk: bool) -> Json:
    kind = "chat.completion.chunk" if chunk else "chat.completion"
    return head | {"object": kind, "choices": choices}


def choice(index: int, message: Json, ending: str | None, *, chunk: bool) -> Json:
    if not chunk:
        message = {"role": "assistant", "content": None} | message
    key = "delta" if chunk else "message"
    return {"index": index, key: message, "logprobs": None, "finish_reason": ending}


def blocked(
    index: int, check: Check, *, chunk: bool, lead: str = "", place: Json | None = None
) -> Json:
    """A choice with the guard's message. `place` names the part of a request that was blocked."""
    message = {"content": f"{lead}{check.message}"}
    why = {"status": check.status, "triggered": check.triggered} | (place or {})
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
