"""Ollama's own chat API. Its OpenAI-compatible one drops what does not fit, without a word."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from faircall.core.messages import Reply, Request, Token, Usage
from faircall.providers.dialect import Dialect
from faircall.providers.errors import error_in_body
from faircall.providers.wire.chat import Call
from faircall.providers.wire.turns import paired_turns, read_call, read_ending, system_text

PATH = "/api/chat"
_SAMPLING = ("seed", "stop", "temperature", "top_p", "frequency_penalty", "presence_penalty")


def encode(request: Request, dialect: Dialect) -> dict[str, Any]:
    options: dict[str, Any] = {"num_predict": dialect.max_tokens(request)}
    if (temperature := dialect.temperature(request)) is not None:
        options["temperature"] = temperature
    body = {
        "model": dialect.spec.id,
        "messages": _messages(request),
        "stream": False,
        "truncate": False,
        "shift": False,  # Or the start of the prompt would make way for the reply.
        "options": options,
    }
    if effort := dialect.effort:
        body["think"] = effort != "none" and effort
    if alternatives := dialect.alternatives(request):
        body |= {"logprobs": True, "top_logprobs": alternatives}
    if tools := dialect.tools(request):
        body["tools"] = [{"type": "function", "function": asdict(tool)} for tool in tools]
    elif schema := dialect.schema(request):
        body["format"] = schema
    return body


def with_extra(body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Add a user's keys. Ollama reads those for sampling only under `options`."""
    sampling = {key: extra[key] for key in _SAMPLING if key in extra}
    if isinstance(stop := sampling.get("stop"), str):
        sampling["stop"] = [stop]
    rest = {key: value for key, value in extra.items() if key not in sampling}
    own = rest.get("options", {})
    options = body["options"] | sampling | own if isinstance(own, dict) else own
    return body | rest | {"options": options}


def _messages(request: Request) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    if system := system_text(request):
        messages.append({"role": "system", "content": system})
    names: dict[str, str] = {}
    for message, ids, _ in paired_turns(request):
        encoded: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.role == "tool":
            encoded["tool_name"] = names[ids[0]]
        elif calls := message.tool_calls:
            names = {id_: call.name for id_, call in zip(ids, calls, strict=True)}
            encoded["tool_calls"] = [{"function": asdict(call)} for call in calls]
        messages.append(encoded)
    return messages


class _Message(Struct):
    content: str = ""
    tool_calls: list[Call] | None = None


class _Response(Struct):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    logprobs: list[Token] | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None
    error: Any = None


def decode(body: bytes) -> Reply:
    response = msgspec.json.decode(body, type=_Response)
    if response.error:
        raise error_in_body(response.error)
    if response.message is None or not response.done:
        raise ValueError("no finished message")
    functions = [call.function for call in response.message.tool_calls or ()]
    return Reply(
        text=response.message.content,
        tool_calls=tuple(read_call(f.name, f.arguments) for f in functions),
        ending=read_ending(response.done_reason, has_calls=bool(functions)),
        tokens=response.logprobs,
        usage=Usage(response.prompt_eval_count, response.eval_count),
    )
