"""OpenAI's Chat Completions, which most other servers speak too."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from faircall.core.messages import Reply, Request, Token, Usage
from faircall.providers.dialect import Dialect
from faircall.providers.errors import error_in_body
from faircall.providers.wire.turns import (
    Turn,
    arguments_text,
    cache_mark,
    for_mistral,
    paired_turns,
    read_call,
    read_ending,
    system_text,
)

PATH = "/chat/completions"


def encode(request: Request, dialect: Dialect) -> dict[str, Any]:
    body: dict[str, Any] = {"model": dialect.spec.id, "messages": _messages(request, dialect)}
    old_name = "max_completion_tokens" in dialect.dropped
    body["max_tokens" if old_name else "max_completion_tokens"] = dialect.max_tokens(request)
    if effort := dialect.effort:
        body["reasoning_effort"] = effort
    if (temperature := dialect.temperature(request)) is not None:
        body["temperature"] = temperature
    if alternatives := dialect.alternatives(request):
        body |= {"logprobs": True, "top_logprobs": alternatives}
    if dialect.marks_cache:
        body["prompt_cache_options"] = {"mode": "explicit"}
    if tools := dialect.tools(request):
        body["tools"] = [{"type": "function", "function": asdict(tool)} for tool in tools]
        if dialect.forces_call(request):
            # llama.cpp treats a named function as "auto"; with one tool, this means the same.
            body["tool_choice"] = "required"
    elif schema := dialect.schema(request):
        form = {"name": "verdict", "schema": schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    return body


def _messages(request: Request, dialect: Dialect) -> list[dict[str, Any]]:
    turns = paired_turns(request, fill=dialect.fills_tool_results)
    turns = for_mistral(turns) if dialect.mistral_turns else turns
    messages = [_message(turn) for turn in turns]
    mark = cache_mark(turns, ("user",))
    marked = None if mark is None else messages[mark]
    if system := system_text(request):
        messages.insert(0, {"role": "system", "content": system})
        marked = marked or messages[0]
    if marked and (marker := dialect.cache_marker):
        marked["content"] = [{"type": "text", "text": marked["content"], **marker}]
    return messages


def _message(turn: Turn) -> dict[str, Any]:
    message = turn.message
    encoded: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        encoded["tool_call_id"] = turn.ids[0]
    elif message.tool_calls:
        encoded["content"] = message.content or None
        encoded["tool_calls"] = [
            {
                "id": id_,
                "type": "function",
                "function": {"name": call.name, "arguments": arguments_text(call)},
            }
            for id_, call in zip(turn.ids, message.tool_calls, strict=True)
        ]
    return encoded


class _Function(Struct):
    name: str
    arguments: str | dict[str, Any] = ""


class Call(Struct):
    function: _Function


class _Part(Struct):
    type: str
    text: str = ""
    refusal: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[Call] | None = None
    function_call: _Function | None = None


class _Logprobs(Struct):
    content: list[Token] | None = None


class _Choice(Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None
    error: Any = None


class TokenDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None


class _Completion(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def usage_of(sent: int | None, received: int | None, details: TokenDetails | None) -> Usage:
    details = details or TokenDetails()
    return Usage(sent, received, details.cached_tokens or 0, details.cache_write_tokens or 0)


def decode(body: bytes) -> Reply:
    completion = msgspec.json.decode(body, type=_Completion)
    choice = completion.choices[0] if completion.choices else _Choice()
    if error := completion.error or choice.error:
        raise error_in_body(error)
    used = completion.usage or _Usage()
    sent, written = used.prompt_tokens, used.completion_tokens
    if sent and written is not None and used.total_tokens:
        written = max(
            written, used.total_tokens - sent
        )  # Gemini counts thinking only in the total.
    usage = usage_of(sent, written, used.prompt_tokens_details)
    message = choice.message or _Message()
    functions = [call.function for call in message.tool_calls or ()]
    functions += [message.function_call] if message.function_call else []
    ending = read_ending(choice.finish_reason, has_calls=bool(functions))
    content = message.content or ""
    parts = [_Part("text", content)] if isinstance(content, str) else content
    refusal = message.refusal or "".join(part.refusal for part in parts)
    if refusal or ending == "refusal":
        return Reply(text=refusal or "content filter", ending="refusal", usage=usage)
    if choice.message is None:
        raise ValueError("no message")
    if unknown := {part.type for part in parts} - {"text", "thinking", "reasoning", "reference"}:
        raise ValueError(f"content of type {min(unknown)}")
    text = "".join(part.text for part in parts if part.type == "text")
    if ending == "length":
        started = "".join(f"<tool_call>{function.name}" for function in functions)
        return Reply(text=text + started, ending="length", usage=usage)
    return Reply(
        text=text,
        tool_calls=tuple(read_call(f.name, f.arguments) for f in functions),
        tokens=choice.logprobs.content if choice.logprobs else None,
        usage=usage,
    )
