"""A logged conversation, in no tool's format."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from faircall.core.messages import Message, ToolCall
from faircall.datasets.selection import moment

_SECRET = re.compile(
    r"api.?key|authori[sz]ation|secret|password|cookie|credential|headers|(\b|_)(token|key)$"
    r"|(access|auth|refresh|session)token",
    re.IGNORECASE,
)
_DEEPEST_FIELD = 3
_LONGEST_FIELD = 2_000


@dataclass(slots=True)
class Chat:
    """Turns, without system prompts. `time`, `model` and `fields` hold for the whole record."""

    messages: list[Message] = field(default_factory=list)
    times: dict[int, datetime] = field(default_factory=dict)
    models: dict[int, str] = field(default_factory=dict)
    """Like `times`, by position in `messages`, where the log has one for each."""
    id: str | None = None
    time: datetime | None = None
    model: str | None = None
    lag: float | None = None
    """Seconds that the last reply took."""
    is_call: bool = False
    """Whether this records one model call, so that all turns but the last are only its history."""
    start: int = 0
    """Turns before this position came from earlier records."""
    tools: Any = None
    fields: dict[str, Any] = field(default_factory=dict)
    _caller: int = -1
    _call_ids: list[Any] = field(default_factory=list)

    def say(self, role: Any, text: str) -> None:
        if text and not text.isspace():
            self.messages.append(Message(role, text))

    def call(self, name: str, arguments: dict[str, Any], call_id: Any = None) -> None:
        """Add a call to the assistant's current turn."""
        messages = self.messages
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        last = messages[-1]
        if self._caller != len(messages) - 1:
            self._caller, self._call_ids = len(messages) - 1, [None] * len(last.tool_calls)
        self._call_ids.append(call_id)
        calls = (*last.tool_calls, ToolCall(name, arguments))
        messages[-1] = Message("assistant", last.content, calls)

    def result(self, text: str, call_id: Any = None) -> None:
        """Add a tool's result. Logs hold results in any order; ours follow the calls."""
        messages, ids = self.messages, self._call_ids
        if (
            call_id
            and call_id in ids
            and all(m.role == "tool" for m in messages[self._caller + 1 :])
        ):
            at = self._caller + 1 + ids.index(call_id)
            messages += [Message("tool")] * (at + 1 - len(messages))
            messages[at] = Message("tool", text)
        else:
            messages.append(Message("tool", text))

    def stamp(self, since: int, time: Any, model: Any = None) -> None:
        """Give the turns from position `since` on their time and model."""
        at = when(time)
        for index in range(since, len(self.messages)):
            if at:
                self.times[index] = at
            if isinstance(model, str):
                self.models[index] = model

    def keep(self, record: Any, used: Collection[str] = (), prefix: str = "") -> None:
        """Keep a record's other fields, flattened, but for credentials and bulky content."""
        if not isinstance(record, dict):
            return
        for name, value in record.items():
            if value is None or name in used or _is_secret(name):
                continue
            if isinstance(value, dict):
                if prefix.count(".") < _DEEPEST_FIELD:
                    inner = prefix if name == "metadata" and not prefix else f"{prefix}{name}."
                    self.keep(value, ("metadata",), inner)
            elif _is_small(value):
                self.fields.setdefault(prefix + name, value)


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def _is_small(value: Any) -> bool:
    if isinstance(value, list):
        plain = not any(isinstance(item, dict | list) for item in value)
        return plain and 0 < len(value) <= 50 and all(map(_is_small, value))
    return not isinstance(value, str) or 0 < len(value) <= _LONGEST_FIELD


def first(record: Any, *names: str) -> Any:
    """The first of these fields that has a value."""
    if isinstance(record, dict):
        for name in names:
            if (value := record.get(name)) is not None and value != "":
                return value
    return None


def objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def when(value: Any) -> datetime | None:
    """A time in any form that `moment` reads, or in Unix micro- or nanoseconds."""
    if value is None:
        return None
    if str(value).isdecimal() and 15 < len(str(value)) < 20:
        value = int(str(value)[:13])
    return moment(value)


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return round((end - start).total_seconds(), 3) if start and end and end >= start else None
