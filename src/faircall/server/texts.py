"""Every text in a Chat Completions request or reply. What cannot be checked is refused."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

from faircall.core.errors import excerpt
from faircall.importers.messages import OPENAI_ROLES, text_of
from faircall.importers.values import first, objects
from faircall.server.replies import HttpError

TRUSTABLE = ("system", "assistant", "tool", "schemas")

_SCHEMAS = ("tools", "functions", "response_format", "tool_choice", "function_call")
_OTHER_PROMPTS = ("prediction", "web_search_options")
# The settings with text in them that no model reads.
_SETTINGS = frozenset(
    {"model", "messages", "audio", "logit_bias", "metadata", "modalities", "moderation", "stop"}
    | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "reasoning_effort"}
    | {"safety_identifier", "service_tier", "stream_options", "user", "verbosity"}
)
_PART_SETTINGS = {"type", "cache_control", "prompt_cache_breakpoint"}
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_PLAIN_ID = re.compile(r"[\w.:-]{0,80}", re.ASCII)
_MOST_LAYERS = 6


def unchecked(what: str, remedy: str = "Leave it out.") -> HttpError:
    return HttpError(400, "cannot_check", f"The guards cannot check {what}. {remedy}")


def messages_of(body: dict[str, Any]) -> list[dict[str, Any]]:
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise HttpError(400, "bad_input", '"messages" must be a list of objects.')
    return messages


def request_texts(body: dict[str, Any], trusted: Collection[str]) -> list[str]:
    """All that the model would read, each text once.

    Only OpenAI's own roles and parts pass: a server might read another spelling differently.
    """
    texts: list[str] = []
    for key, value in body.items():
        if key in _SCHEMAS:
            if "schemas" not in trusted and value not in ("auto", "none", "required"):
                texts.append(_flat(value))
        elif key in _OTHER_PROMPTS:
            texts.append(_flat(value))
        elif key not in _SETTINGS and not isinstance(value, int | float | None):
            raise unchecked(f'the field "{excerpt(key, 40)}"')
    for message in messages_of(body):
        if (role := OPENAI_ROLES.get(str(message.get("role")))) is None:
            raise unchecked("a message without a known role")
        if role not in trusted:
            texts += message_texts(message)
    for role, run in groupby(
        filter(_has_content, messages_of(body)), lambda each: OPENAI_ROLES[each["role"]]
    ):
        # Servers merge neighbours of one role, so a text can be split between them.
        if role not in (*trusted, "tool") and len(turns := list(run)) > 1:
            texts += _content([part for turn in turns for part in _parts(turn["content"])])
    return [text for text in dict.fromkeys(texts) if text]


def _has_content(message: dict[str, Any]) -> bool:
    content = message.get("content")
    return bool(content.strip() if isinstance(content, str) else content)


def _parts(content: str | list[Any]) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def refuse_uncheckable_output(body: dict[str, Any]) -> None:
    if body.get("logprobs") or body.get("top_logprobs"):
        raise unchecked('"logprobs", which show words that the model did not choose')
    if body.get("audio") or body.get("modalities") not in (None, ["text"]):
        raise unchecked("audio", "Ask for text only.")


def question_of(body: dict[str, Any]) -> str:
    """The text of the user's latest turn."""
    turns = [each.get("content") for each in messages_of(body) if each.get("role") == "user"]
    if turns and isinstance(turns[-1], list):
        return "\n".join(str(part.get("text", "")) for part in objects(turns[-1]))
    return str(turns[-1] or "") if turns else ""


def message_texts(message: dict[str, Any]) -> list[str]:
    texts: list[str] = []
    for key, value in message.items():
        if value is None or key == "role" or (key == "tool_call_id" and _is_id(value)):
            continue
        if key == "content":
            texts += _content(value)
        elif key == "audio":
            raise unchecked("audio")
        elif key == "tool_calls" and isinstance(value, list):
            texts += [text for call in value for text in _call(call)]
        elif key == "function_call":
            texts += _call({"function": value})
        else:
            texts.append(_flat(value))
    return [text for text in dict.fromkeys(texts) if text]


def looks_like_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", '"', "```json"))


def _content(content: Any) -> list[str]:
    if isinstance(content, str):
        return [content, *_unescaped(content)] if looks_like_json(content) else [content]
    if not isinstance(content, list):
        raise unchecked("content that is neither text nor a list of parts")
    parts = []
    for part in content:
        kind = first(part, "type")
        if kind not in ("text", "refusal") or not isinstance(part.get(kind), str):
            raise unchecked(f'a part of type "{excerpt(str(kind), 40)}"', "Send text only.")
        if unknown := part.keys() - _PART_SETTINGS - {kind}:
            raise unchecked(f'the field "{excerpt(min(unknown), 40)}" of a part')
        parts.append(text_of(part) or "")
    # Servers differ in how they join parts, and a word can be split between two.
    return [*_content("\n".join(parts)), *_content("".join(parts))]


def _call(call: Any) -> list[str]:
    """A tool call as the application will read it, with its arguments' escapes undone."""
    if isinstance(call, dict):
        call = {k: v for k, v in call.items() if not (k in ("id", "type", "index") and _is_id(v))}
        function = call.get("function")
        if len(call) == 1 and isinstance(function, dict):
            call = list(function.values())
    text = _flat(call)
    return _unescaped(text) or [text]


def _unescaped(text: str) -> list[str]:
    """`text` after each round of undoing JSON's escapes.

    It is not parsed, so repeated keys and broken JSON hide nothing. JSON can hold more JSON.
    """
    layers: list[str] = []
    while (inner := _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)) != text:
        if len(layers) == _MOST_LAYERS:
            raise unchecked("text under so many layers of escapes")
        layers.append(text := inner.encode(errors="replace").decode())
    return layers


def _is_id(value: Any) -> bool:
    return bool(_PLAIN_ID.fullmatch(str(value)))


def _flat(value: Any) -> str:
    return "\n".join(_strings(value))


def _strings(value: Any) -> Iterator[str]:
    """The keys, texts and numbers of a JSON value, in order."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += reversed([part for pair in item.items() for part in pair])
        elif isinstance(item, list):
            waiting += reversed(item)
        elif item is not None:
            yield str(item)
