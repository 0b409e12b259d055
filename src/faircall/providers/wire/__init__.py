"""Each API's format: `PATH`, `encode(request, dialect)` and `decode(body)`, all pure."""

from typing import Any, Protocol

import msgspec

from faircall.core.errors import DecisionError, excerpt
from faircall.core.messages import Reply, Request
from faircall.providers.dialect import Dialect
from faircall.providers.wire import chat, messages, responses


class Wire(Protocol):
    PATH: str

    def encode(self, request: Request, dialect: Dialect) -> dict[str, Any]: ...

    def decode(self, body: bytes) -> Reply: ...


WIRES: dict[str, Wire] = {"chat": chat, "responses": responses, "messages": messages}


class _Envelope(msgspec.Struct):
    """What the replies of all APIs have in common."""

    model: str | None = None


def encode(request: Request, dialect: Dialect) -> dict[str, Any]:
    body = WIRES[dialect.api(request)].encode(request, dialect)
    return body | dialect.extra_parameters(request) | dialect.spec.extra_body


def decode(request: Request, dialect: Dialect, body: bytes) -> Reply:
    """Read a 200's body. A shape that we do not know is an error, never an empty reply."""
    try:
        reply = WIRES[dialect.api(request)].decode(body)
        reply.model_version = msgspec.json.decode(body, type=_Envelope).model or None
    except (ValueError, RecursionError) as error:
        raw = body.decode(errors="replace")
        message = f"The reply is in an unknown shape ({error}): {excerpt(raw)}"
        raise DecisionError("unreadable", message, raw) from None
    if (request.schema or request.function) and len(reply.tool_calls) == 1:
        reply.text = msgspec.json.encode(reply.tool_calls[0].arguments).decode()
        reply.tool_calls = ()
    return reply
