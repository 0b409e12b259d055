"""Each API's format: `PATH`, `encode(request, dialect)` and `decode(body)`, all pure."""

from typing import Any, Protocol

import msgspec

from faircall.core.errors import DecisionError, excerpt
from faircall.core.messages import Reply, Request
from faircall.providers.dialect import Api, Dialect
from faircall.providers.prices import TIER_KEYS
from faircall.providers.wire import chat, messages, ollama, responses


class Wire(Protocol):
    PATH: str

    def encode(self, request: Request, dialect: Dialect) -> dict[str, Any]: ...

    def decode(self, body: bytes) -> Reply: ...


WIRES: dict[str, Wire] = {
    "chat": chat,
    "responses": responses,
    "messages": messages,
    "ollama": ollama,
}


class _Envelope(msgspec.Struct):
    """What the replies of all APIs have in common."""

    model: Any = None
    service_tier: Any = None
    usage: dict[str, Any] | None = None


def encode(request: Request, dialect: Dialect) -> dict[str, Any]:
    api = dialect.api(request)
    body = WIRES[api].encode(request, dialect)
    extra = dialect.extra_parameters(request) | dialect.spec.extra_body
    return ollama.with_extra(body, extra) if api == "ollama" else body | extra


def decode(request: Request, api: Api, body: bytes) -> Reply:
    """Read a 200's body. A shape that we do not know is an error, never an empty reply."""
    try:
        reply = WIRES[api].decode(body)
        envelope = msgspec.json.decode(body, type=_Envelope)
    except (ValueError, RecursionError) as error:
        raw = body.decode(errors="replace")
        message = f"The reply is in an unknown shape ({error}): {excerpt(raw)}"
        raise DecisionError("unreadable", message, raw) from None
    reply.model_version = str(envelope.model) if envelope.model else None
    billing = {"service_tier": envelope.service_tier} | (envelope.usage or {})
    reply.tier = {key: billing[key] for key in TIER_KEYS if isinstance(billing.get(key), str)}
    if (request.schema or request.function) and len(reply.tool_calls) == 1:
        reply.text = msgspec.json.encode(reply.tool_calls[0].arguments).decode()
        reply.tool_calls = ()
    return reply
