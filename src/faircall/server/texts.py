"""Every text in a Chat Completions request or reply. What cannot be checked is refused."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from faircall.core.errors import excerpt
from faircall.importers.values import embedded, first, objects
from faircall.server.replies import HttpError

MEDIA = frozenset({"audio", "images"})

_SCHEMAS = frozenset(
    {"tools", "functions", "response_format", "tool_choice", "function_call"}
    | {"grammar", "json_schema", "structured_outputs"}
    | {"guided_choice", "guided_grammar", "guided_json", "guided_regex"}
)
# OpenAI's settings with text in them that no model reads.
_SETTINGS = frozenset(
    {"model", "messages", "audio", "logit_bias", "metadata", "modalities", "moderation", "stop"}
    | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "reasoning_effort"}
    | {"safety_identifier", "service_tier", "stream_options", "user", "verbosity"}
)
_PART_SETTINGS = {"type", "cache_control", "prompt_cache_breakpoint"}
# Within these keys, at any depth, a single word is an id or a setting. Prose is still text.
_REQUEST_KEYS = re.compile(
    r"(.*_)?id|type|cache_control|reasoning(_effort|_format)?|thinking(_config)?|provider|models"
    r"|route|transforms|safety_settings|samplers|keep_alive"
)
_MESSAGE_KEYS = re.compile(r"(.*_)?(id|signature)|type|format|cache_control|encrypted_content")
_WORD = re.compile(r"[\w.:/@-]{0,80}", re.ASCII)
_BASE64 = re.compile(r"[\w+/-]*={0,2}", re.ASCII)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_MOST_LAYERS = 6


def unchecked(what: str, remedy: str = "Leave it out.") -> HttpError:
    return HttpError(400, "cannot_check", f"The guards cannot check {what}. {remedy}")


def messages_of(body: dict[str, Any]) -> list[dict[str, Any]]:
    messages = body.get("messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise HttpError(400, "bad_input", '"messages" must be a list of objects.')
    return messages


def request_texts(body: dict[str, Any], trusted: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each text outside the messages that a model might read, after the name of its field."""
    for key, value in body.items():
        if key in _SCHEMAS:
            skipped = "schemas" in trusted or value in (None, "auto", "none", "required")
            texts = [] if skipped else [_flat(value)]
        elif key in _SETTINGS:
            texts = []
        elif key.casefold() == "messages" or (key.casefold() in MEDIA and value):
            # Some servers read keys in any letter case.
            raise unchecked(f'the field "{key}"')
        else:
            texts = field_texts({key: value}, _REQUEST_KEYS)
        yield from ((key, text) for text in texts if text)


def refuse_uncheckable_output(body: dict[str, Any]) -> None:
    if body.get("logprobs") or body.get("top_logprobs"):
        raise unchecked('"logprobs", which show words that the model did not choose')
    if body.get("audio") or body.get("modalities") not in (None, ["text"]):
        raise unchecked("audio", "Ask for text only.")


def question_of(body: dict[str, Any]) -> str:
    """The text of the user's latest turn."""
    turns = [each.get("content") for each in messages_of(body) if each.get("role") == "user"]
    return "\n".join(parts_of(turns[-1])) if turns else ""


def message_texts(message: dict[str, Any]) -> list[str]:
    """Each text of a message once, starting with those of its content."""
    content = message.get("content")
    texts = [] if content is None else _content(content)
    for key, value in _without_copy(message, "parsed", "content").items():
        if value is None or key in ("role", "content"):
            continue
        if key in MEDIA and value:
            raise unchecked(key)
        if key == "tool_calls" and isinstance(value, list):
            texts += [text for call in value for text in _call(call)]
        elif key == "function_call":
            texts += _call({"function": value})
        else:
            texts += field_texts({key: value})
    return [text for text in dict.fromkeys(texts) if text]


def field_texts(fields: dict[str, Any], settings: re.Pattern[str] = _MESSAGE_KEYS) -> list[str]:
    """The text in fields of any form. Numbers, plain keys, ids and signatures are not text."""
    by_key: dict[str, list[str]] = defaultdict(list)
    waiting: list[tuple[str, Any, bool]] = [("", fields, False)]
    while waiting:
        key, item, is_setting = waiting.pop()
        if isinstance(item, dict):
            by_key[""] += [name for name in item if not is_word(name)]
            if item.get("type") == "reasoning.encrypted":
                item = {"encrypted_content" if k == "data" else k: v for k, v in item.items()}
            waiting += [
                (name, value, is_setting or bool(settings.fullmatch(name)))
                for name, value in reversed(item.items())
            ]
        elif isinstance(item, list):
            waiting += [(key, value, is_setting) for value in reversed(item)]
        elif isinstance(item, str):
            is_sealed = key.endswith(("signature", "encrypted_content")) and _BASE64.fullmatch(item)
            if not (is_setting and (is_word(item) or is_sealed)):
                by_key[key].append(item)
    # A list may hold the fragments of one text.
    texts = ["\n".join(text for found in by_key.values() for text in found)]
    texts += ["".join(found) for found in by_key.values() if len(found) > 1]
    return [each for text in texts if text.strip() for each in (text, *_unescaped(text))]


def is_word(value: Any) -> bool:
    """Whether a value could be an id, a code or the name of a setting."""
    return bool(_WORD.fullmatch(str(value)))


def looks_like_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", '"', "```json"))


def parts_of(content: Any) -> list[str]:
    """The text parts of a message's content. Anything else in it is passed over."""
    if isinstance(content, str):
        return [content]
    parts = [part for part in objects(content) if part.get("type") in ("text", "refusal")]
    return [text for part in parts if isinstance(text := part.get(part["type"]), str)]


def readings(text: str) -> list[str]:
    """A text, and if it is JSON, what a program that parses it would find."""
    return [text, *_unescaped(text)] if looks_like_json(text) else [text]


def _content(content: Any) -> list[str]:
    """Only OpenAI's own parts pass: a server might read another spelling differently."""
    if not isinstance(content, str | list):
        raise unchecked("content that is neither text nor a list of parts")
    others = []
    for part in content if isinstance(content, list) else ():
        kind = first(part, "type")
        if kind not in ("text", "refusal") or not isinstance(part.get(kind), str):
            raise unchecked(f'a part of type "{excerpt(str(kind), 40)}"', "Send text only.")
        others += [
            key for key in part.keys() - _PART_SETTINGS - {kind} if field_texts({key: part[key]})
        ]
    if others:
        raise unchecked(f'the field "{excerpt(min(others), 40)}" of a part')
    # Servers differ in how they join parts, and a word can be split between two.
    parts = parts_of(content)
    return [*readings("\n".join(parts)), *readings("".join(parts))]


def _call(call: Any) -> list[str]:
    """A tool call as the application will read it, with its arguments' escapes undone."""
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return field_texts({"call": call})
    text = _flat([function.get("name"), function.get("arguments")])
    function = _without_copy(function, "parsed_arguments", "arguments")
    rest = {key: value for key, value in function.items() if key not in ("name", "arguments")}
    return [*(_unescaped(text) or [text]), *field_texts(call | {"function": rest})]


def _without_copy(fields: dict[str, Any], copy: str, source: str) -> dict[str, Any]:
    """OpenAI's client sends a reply back with a parsed copy of its JSON, which says nothing new."""
    if copy in fields and fields[copy] == embedded(fields.get(source)):
        return {key: value for key, value in fields.items() if key != copy}
    return fields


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
