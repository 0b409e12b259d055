"""OpenAI's Responses API."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from faircall.core.messages import Reply, Request, Token
from faircall.providers.dialect import Dialect
from faircall.providers.errors import error_in_body
from faircall.providers.wire.chat import TokenDetails, usage_of
from faircall.providers.wire.turns import arguments_text, paired_turns, read_call, system_text

PATH = "/responses"
_FEWEST_TOKENS = 16


def encode(request: Request, dialect: Dialect) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": dialect.spec.id,
        "input": _items(request, dialect),
        "max_output_tokens": max(_FEWEST_TOKENS, dialect.max_tokens(request)),
    }
    if "store" not in dialect.dropped:
        body["store"] = False
    if effort := dialect.effort:
        body["reasoning"] = {"effort": effort}
    if (temperature := dialect.temperature(request)) is not None:
        body["temperature"] = temperature
    if alternatives := dialect.alternatives(request):
        body |= {"include": ["message.output_text.logprobs"], "top_logprobs": alternatives}
    if dialect.marks_cache:
        body["prompt_cache_options"] = {"mode": "explicit"}
    if tools := dialect.tools(request):
        body["tools"] = [{"type": "function", "strict": False, **asdict(tool)} for tool in tools]
        if dialect.forces_call(request):
            body["tool_choice"] = "required"
    elif schema := dialect.schema(request):
        form = {"type": "json_schema", "name": "verdict", "schema": schema, "strict": True}
        body["text"] = {"format": form}
    return body


def _items(request: Request, dialect: Dialect) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    marked: dict[str, Any] | None = None
    # Some models never cache `instructions`, so the system prompt is a leading message.
    if system := system_text(request):
        marked = {"role": "system", "content": system}
        items.append(marked)
    for message, ids, stable in paired_turns(request):
        if message.role == "tool":
            result = {"call_id": ids[0], "output": message.content}
            items.append({"type": "function_call_output", **result})
            continue
        if message.content or not message.tool_calls:
            items.append({"role": message.role, "content": message.content})
            marked = items[-1] if stable and message.role == "user" else marked
        for id_, call in zip(ids, message.tool_calls, strict=True):
            made = {"call_id": id_, "name": call.name, "arguments": arguments_text(call)}
            items.append({"type": "function_call", **made})
    if marked and (marker := dialect.cache_marker):
        marked["content"] = [{"type": "input_text", "text": marked["content"], **marker}]
    return items


class _Part(Struct):
    type: str
    text: str = ""
    refusal: str = ""
    logprobs: list[Token] | None = None


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    phase: str | None = None
    name: str = ""
    arguments: str | dict[str, Any] = ""


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None


class _Response(Struct):
    status: str | None = None
    output: list[_Item] | None = None
    incomplete_details: dict[str, Any] | None = None
    usage: _Usage | None = None
    error: Any = None


def decode(body: bytes) -> Reply:
    response = msgspec.json.decode(body, type=_Response)
    if response.error or response.status == "failed":
        raise error_in_body(response.error)
    used = response.usage or _Usage()
    usage = usage_of(used.input_tokens, used.output_tokens, used.input_tokens_details)
    items = response.output or []
    final = [item for item in items if item.type == "message" and item.phase != "commentary"]
    parts = [part for item in final for part in item.content or ()]
    text = "".join(part.text or part.refusal for part in parts)
    filtered = (response.incomplete_details or {}).get("reason") == "content_filter"
    if filtered or any(part.type == "refusal" for part in parts):
        return Reply(text=text or "content filter", ending="refusal", usage=usage)
    if response.status == "incomplete":
        return Reply(text=text, ending="length", usage=usage)
    if response.status != "completed":
        raise ValueError(f"status {response.status}")
    if unknown := {item.type for item in items} - {"message", "function_call", "reasoning"}:
        raise ValueError(f"output of type {min(unknown)}")
    calls = [item for item in items if item.type == "function_call"]
    return Reply(
        text=text,
        tool_calls=tuple(read_call(call.name, call.arguments) for call in calls),
        tokens=[token for part in parts for token in part.logprobs or ()] or None,
        usage=usage,
    )
