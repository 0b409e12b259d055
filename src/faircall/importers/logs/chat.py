"""A logged conversation in our own form. Media become placeholders, such as [image]."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from faircall.core.errors import InputError, excerpt
from faircall.core.messages import Message, ToolCall
from faircall.importers.messages import DATA_URL, Call, Result, as_list, read_message, text_of
from faircall.importers.values import first, moment, objects

TIMES = ("timestamp", "time", "created_at", "created", "create_time", "createdAt", "date")
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri")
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
    returned: dict[int, str] = field(default_factory=dict)
    """The tools that results name, by position in `messages`."""
    step: tuple[str, str] | None = None
    """The ids of its trace and generation. For a tool's step, the second is that of its parent."""
    _caller: int = -1
    _call_ids: list[Any] = field(default_factory=list)

    def add(self, messages: Any, role: str) -> None:
        """Add a list of messages, a single one, or a bare text spoken by `role`."""
        if isinstance(messages, str):
            self.add_text(role, messages)
            return
        for message in as_list(messages):
            if not isinstance(message, dict):
                raise InputError(f"a message is not an object: {excerpt(str(message), 40)}")
            speaker, text = message.get("role"), message.get("content")
            if len(message) == 2 and speaker in ("user", "assistant") and isinstance(text, str):
                self.add_text(speaker, text)  # Most of a log. The general path takes twice as long.
                continue
            since = len(self.messages)
            self._add_parts(*read_message(message, role))
            if len(message) > 2:
                self.set_time(since, first(message, *TIMES), message.get("model"))

    def add_response(self, response: Any) -> None:
        """Add what a model sent back: an API's whole body, its messages, or its text."""
        if isinstance(response, dict):
            if response.get("error"):
                self.fields["error"] = excerpt(
                    str(first(response["error"], "type", "code") or "error")
                )
                return
            if "choices" in response:
                response = next((c.get("message") for c in objects(response["choices"])), None)
            elif "role" not in response and "type" not in response:
                response = first(response, "output", "messages", "content", "text", "answer")
            elif isinstance(response.get("output"), list):
                response = response["output"]
        if response:
            self.add(response, "assistant")

    def _add_parts(self, role: str, parts: list[Any]) -> None:
        # Anthropic cuts one cited sentence into several blocks.
        joint, texts = "" if role == "assistant" else "\n", list[str]()
        for part in parts if role != "system" else ():
            if isinstance(part, Result):
                self.result(_result_text(part.content), part.id)
                if isinstance(part.name, str):
                    self.returned.setdefault(len(self.messages) - 1, part.name)
            elif isinstance(part, Call):
                if not part.name:
                    raise InputError("a tool call has no name")
                self.add_text(role, joint.join(texts))
                texts = []
                self.call(part.name, part.arguments, part.id)
            elif text := _part_text(part):
                texts.append(text)
        self.add_text(role, joint.join(texts))

    def add_text(self, role: Any, text: str) -> None:
        if medium := DATA_URL.fullmatch(text):
            text = f"[{medium[1]}]"
        if text and not text.isspace():
            self.messages.append(Message(role, text))

    def call(self, name: str, arguments: Any, call_id: Any = None) -> None:
        """Add a call to the assistant's current turn, even with broken or free-form arguments."""
        if not isinstance(arguments, dict):
            arguments = {"input": arguments} if arguments else {}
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

    def set_time(self, since: int, time: Any, model: Any = None) -> None:
        """Give the turns from position `since` on their time and model."""
        at = when(time)
        for index in range(since, len(self.messages)):
            if at:
                self.times[index] = at
            if isinstance(model, str):
                self.models[index] = model

    def add_fields(self, record: Any, used: Collection[str] = (), prefix: str = "") -> None:
        """Keep a record's other fields, flattened, but for credentials and bulky content."""
        if not isinstance(record, dict):
            return
        for name, value in record.items():
            if value is None or name in used or _is_secret(name):
                continue
            if isinstance(value, dict):
                if prefix.count(".") < _DEEPEST_FIELD:
                    inner = prefix if name == "metadata" and not prefix else f"{prefix}{name}."
                    self.add_fields(value, ("metadata",), inner)
            elif _is_small(value):
                self.fields.setdefault(prefix + name, value)


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return "" if part is None else str(part)
    medium = next((name for name in _MEDIA if name in str(part.get("type"))), None)
    return f"[{part.get('modality') or medium}]" if medium else str(text_of(part) or "")


def _result_text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    typed = isinstance(content, list) and all("type" in part for part in objects(content) or [{}])
    text = "\n".join(map(_part_text, content)).strip() if typed else ""
    return text or json.dumps(content, ensure_ascii=False)


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def _is_small(value: Any) -> bool:
    if isinstance(value, list):
        plain = not any(isinstance(item, dict | list) for item in value)
        return plain and 0 < len(value) <= 50 and all(map(_is_small, value))
    return not isinstance(value, str) or 0 < len(value) <= _LONGEST_FIELD


def when(value: Any) -> datetime | None:
    """A time in any form that `moment` reads, or in Unix micro- or nanoseconds."""
    if value is None:
        return None
    if str(value).isdecimal() and 15 < len(str(value)) < 20:
        value = int(str(value)[:13])
    return moment(value)


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return round((end - start).total_seconds(), 3) if start and end and end >= start else None
