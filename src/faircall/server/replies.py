"""JSON in and out. Errors take OpenAI's form, so that its clients can show them."""

import asyncio
import json
from typing import Any

import msgspec
from aiohttp import web

from faircall.core.errors import excerpt
from faircall.guard import Check

NO_RETRY = {"x-should-retry": "false"}
_TIME_TO_SEND = 30.0


class HttpError(Exception):
    """Ends a request with an error status."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error: dict[str, Any] = {"message": message, "type": kind, "param": None, "code": code}
        self.body = {"error": error}
        self.headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(
            status, {}
        )


def json_reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    data = msgspec.json.encode(body)
    return web.Response(body=data, status=status, headers=headers, content_type="application/json")


async def json_body(request: web.Request) -> dict[str, Any]:
    try:
        async with asyncio.timeout(_TIME_TO_SEND):
            data = await request.read()
        body = _decoder.decode(data.decode("utf-8-sig"))
        msgspec.json.encode(body)  # Refuses half a surrogate pair, which nothing later can hold.
    except TimeoutError:
        raise HttpError(408, "slow_body", "The body did not arrive in time.") from None
    except (ValueError, RecursionError, web.RequestPayloadError) as error:
        raise HttpError(400, "bad_json", f"The body is not JSON in UTF-8: {error}") from None
    if not isinstance(body, dict):
        raise HttpError(400, "bad_json", "The body must be a JSON object.")
    return body


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two values counts, so one of them could go unchecked."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {excerpt(key, 40)!a} occurs twice.")
        found[key] = value
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)


class Problem(msgspec.Struct):
    """Why there is no verdict."""

    kind: str
    message: str


class Tokens(msgspec.Struct):
    """What the check used. `cost` is in US dollars."""

    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class Result(msgspec.Struct):
    """Act on `allowed`. Show `message` in place of a text that is not allowed."""

    allowed: bool
    status: str
    triggered: tuple[str, ...]
    message: str | None
    reason: str | None
    error: Problem | None
    latency: float
    usage: Tokens

    @classmethod
    def of(cls, check: Check) -> "Result":
        result = msgspec.convert(check, cls, from_attributes=True)
        return msgspec.structs.replace(result, latency=round(check.latency, 6))
