"""A case's turns and structured inputs. Whatever is not text is refused."""

import json
import re
from collections.abc import Callable
from typing import Any

from faircall.core.errors import InputError, excerpt
from faircall.core.messages import Message, ToolCall
from faircall.importers import web_search
from faircall.importers.messages import (
    DATA_URL,
    as_list,
    content_of,
    read_call,
    role_of,
    speaker_of,
    text_of,
)
from faircall.importers.values import embedded, first, objects

_SPEAKER = re.compile(r"^(user|assistant|system): ?", re.MULTILINE | re.IGNORECASE)
_REMEDY = (
    'Give a list of {"role", "content"}, or lines that start with user: or assistant:. '
    'If it holds retrieved passages, add "context" to `inputs`.'
)
_NOT_TEXT = "holds an image, audio or a file, and only text can be judged. Remove that part."
_MEDIUM = re.compile(r"(input_|output_)?(image|audio|video|file|document|blob|base64)(_url)?")
_PAYLOADS = {"data", "base64", "image_url", "file_id", "file_data", "file_url"}


def refuse_media(value: Any) -> None:
    """Raise InputError if `value` is or holds binary data, in any vendor's form."""
    if isinstance(value, dict):
        kind = str(value.get("type"))
        medium = _MEDIUM.fullmatch(kind) and (
            value.keys() & {kind, *_PAYLOADS} or isinstance(value.get("source"), dict)
        )
        if medium or first(value, "inline_data", "inlineData"):
            raise InputError(_NOT_TEXT)
        value = [*value.values()]
    if isinstance(value, str):
        if DATA_URL.fullmatch(value):
            raise InputError(_NOT_TEXT)
    elif isinstance(value, list | tuple):
        for item in value:
            refuse_media(item)
    elif isinstance(value, bytes | bytearray) or hasattr(value, "__array_interface__"):
        raise InputError(_NOT_TEXT)


def read_text(value: Any) -> str:
    """A structured input as text: what its content parts say, or else its JSON."""
    refuse_media(value)
    parts = objects(value)
    if parts and parts == value and all(part.keys() == {"type", "text"} for part in parts):
        texts = [*map(text_of, parts)]
        if all(isinstance(text, str) for text in texts):
            return "\n".join(texts)
    return json.dumps(value, ensure_ascii=False, default=str)


def is_conversation(value: Any) -> bool:
    """Whether `value` is chat messages, and not a text or some other structure."""
    return isinstance(value, list | tuple | dict) and any(
        isinstance(turn, Message)
        or (isinstance(turn, dict) and role_of(speaker_of(turn)) and content_of(turn))
        for turn in _turns(value)
    )


def _turns(value: Any) -> list[Any]:
    if isinstance(value, dict) and value.keys() == {"messages"}:
        value = value["messages"]
    return list(value) if isinstance(value, tuple) else as_list(value)


def read_context(value: Any) -> tuple[Message, ...]:
    """Read a list of messages, or lines that each start with a speaker."""
    if not isinstance(value := embedded(value), list | tuple | dict):
        text = str(value).strip()
        before, *parts = (web_search.SPEAKER if web_search.SPEAKER.match(text) else _SPEAKER).split(
            text
        )
        if before:
            raise InputError(f'is not a conversation: "{excerpt(before, 40)}". {_REMEDY}')
        turns = zip(parts[::2], parts[1::2], strict=True)
        value = [{"role": speaker, "content": text.strip()} for speaker, text in turns]
    return tuple(turn if isinstance(turn, Message) else _turn(turn) for turn in _turns(value))


def _turn(given: Any) -> Message:
    turn = web_search.as_message(given) if isinstance(given, dict) else {}
    if (role := role_of(speaker_of(turn))) in (None, "call"):
        raise InputError(f"has a turn without a known role: {excerpt(str(given), 60)}. {_REMEDY}")
    content = _field(turn | {"refusal": None}, "content", content_of)
    if content is None and "message" in turn and "content" not in turn:
        raise InputError('has a turn with "message" but no "content". Rename that key.')
    if turn.get("images"):
        raise InputError(_NOT_TEXT)
    if isinstance(content, list):
        texts = [_field(part, "text", text_of) for part in content]
        if not all(isinstance(text, str) for text in texts):
            raise InputError("has a turn with a part that is not text. Remove that part.")
        content = "\n".join(texts)
    if not isinstance(calls := turn.get("tool_calls") or [], list | tuple):
        raise InputError('has "tool_calls" that are not a list.')
    if calls and role != "assistant":
        raise InputError(f'has "tool_calls" in a turn of the {role}. Only the assistant calls.')
    text = content if isinstance(content, str | None) else read_text(content)
    return Message(role, text or "", tuple(map(_call, calls)))


def _field(value: Any, key: str, read: Callable[[Any], Any]) -> Any:
    # A case's id is a hash of its turns, so no other spelling may outrank the documented one.
    return value[key] if isinstance(value, dict) and key in value else read(value)


def _call(given: Any) -> ToolCall:
    call = read_call(given, ("arguments",))
    if call.name is None:
        raise InputError('has a tool call without a "name".')
    if not isinstance(call.arguments, dict):
        raise InputError(f"has a call of {call.name} whose arguments are not an object.")
    return ToolCall(call.name, call.arguments)
