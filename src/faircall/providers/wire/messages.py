"""Anthropic's Messages API."""

from typing import Any

import msgspec
from msgspec import Struct

from faircall.core.messages import Reply, Request, ToolCall, Usage
from faircall.providers.dialect import Dialect
from faircall.providers.errors import error_in_body
from faircall.providers.wire.turns import Turn, cache_mark, paired_turns, read_ending, system_text

PATH = "/messages"
_MARK = {"type": "ephemeral"}


def encode(request: Request, dialect: Dialect) -> dict[str, Any]:
    turns = paired_turns(request)
    mark = cache_mark(turns, ("user", "assistant", "tool"))
    body: dict[str, Any] = {"model": dialect.spec.id, "max_tokens": dialect.max_tokens(request)}
    if system := system_text(request):
        body["system"] = [{"type": "text", "text": system, "cache_control": _MARK}]
    body["messages"] = _messages(turns, mark)
    if dialect.skips_thinking(request):
        body["thinking"] = {"type": "disabled"}
    config: dict[str, Any] = {}
    if dialect.effort not in (None, "none"):
        config["effort"] = dialect.effort
    if tools := dialect.tools(request):
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
        # The models that cannot stop thinking are the ones that reject a forced tool.
        if dialect.forces_call(request) and not dialect.thinks(request):
            body["tool_choice"] = {"type": "any"}
    elif schema := dialect.schema(request):
        config["format"] = {"type": "json_schema", "schema": schema}
    if config:
        body["output_config"] = config
    return body


def _messages(turns: list[Turn], mark: int | None) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for index, (message, ids, _) in enumerate(turns):
        blocks: list[dict[str, Any]] = []
        if message.role == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": ids[0], "content": message.content}]
        else:
            if message.content.strip() or not message.tool_calls:
                text = message.content if message.content.strip() else "(empty message)"
                blocks = [{"type": "text", "text": text}]
            blocks += [
                {"type": "tool_use", "id": id_, "name": call.name, "input": call.arguments}
                for id_, call in zip(ids, message.tool_calls, strict=True)
            ]
        if index == mark:
            blocks[-1]["cache_control"] = _MARK
        role = "assistant" if message.role == "assistant" else "user"
        if index and turns[index - 1].message.role == "tool" and role == "user":
            messages[-1]["content"] += blocks  # Every result must lead one and the same turn.
        else:
            messages.append({"role": role, "content": blocks})
    return messages


class _Block(Struct):
    type: str
    text: str = ""
    name: str = ""
    input: dict[str, Any] = {}


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct):
    content: list[_Block] = []
    stop_reason: str | None = None
    stop_details: dict[str, Any] | None = None
    usage: _Usage | None = None
    error: Any = None


def decode(body: bytes) -> Reply:
    message = msgspec.json.decode(body, type=_Message)
    if message.error:
        raise error_in_body(message.error)
    used = message.usage or _Usage()
    read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
    sent = None if used.input_tokens is None else used.input_tokens + read + written
    usage = Usage(sent, used.output_tokens, read, written)
    text = "".join(block.text for block in message.content if block.type == "text")
    if not message.stop_reason:
        raise ValueError("no stop_reason")
    calls = tuple(ToolCall(b.name, b.input) for b in message.content if b.type == "tool_use")
    ending = read_ending(message.stop_reason, has_calls=bool(calls))
    if ending != "done":
        category = (message.stop_details or {}).get("category")
        return Reply(text=str(category or text), ending=ending, usage=usage)
    known = {"text", "tool_use", "thinking", "redacted_thinking"}
    if unknown := {block.type for block in message.content} - known:
        raise ValueError(f"a block of type {min(unknown)}")
    return Reply(text=text, tool_calls=calls, usage=usage)
