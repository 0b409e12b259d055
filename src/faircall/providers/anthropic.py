"""Anthropic: its Claude models and its Message Batches API."""

import re
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from faircall.core.messages import Request
from faircall.providers.base import Provider
from faircall.providers.batches import CANCELLED, EXPIRED, BatchApi, Ended, Listing, Result, decoded
from faircall.providers.dialect import Api, Dialect
from faircall.providers.errors import error_body

_BATCHES = "/messages/batches"
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class ClaudeDialect(Dialect):
    samples = False

    def api(self, request: Request) -> Api:
        return "messages"

    def skips_thinking(self, request: Request) -> bool:
        """Thinking is switched off where it can be, but an observed model is left as it is."""
        effort = self.spec.reasoning_effort
        wanted = effort == "none" or not (request.tools or effort)
        can = self.spec.id.lower().startswith("claude-haiku-5")
        return can and wanted and "thinking" not in self.dropped

    def thinks(self, request: Request) -> bool:
        claude = re.match(r"claude-[a-z]+-(\d+)", self.spec.id.lower())
        return bool(claude and int(claude[1]) >= 5) and not self.skips_thinking(request)


class _Batch(Struct):
    id: str
    processing_status: str
    created_at: datetime
    request_counts: dict[str, int]


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _Failure(Struct):
    error: dict[str, Any] = {}


class _Outcome(Struct):
    type: str
    message: msgspec.Raw = msgspec.Raw()
    error: _Failure | None = None


class _Line(Struct):
    custom_id: str
    result: _Outcome


class AnthropicBatches(BatchApi):
    MOST_REQUESTS = 100_000
    MOST_BYTES = 256 * 10**6
    FRAME = (b'{"requests":[', b",", b"]}")

    def entry(self, id: str, path: str, body: dict[str, Any]) -> bytes:
        return msgspec.json.encode({"custom_id": id, "params": body})

    async def create(self, file: Path, path: str, name: str) -> str:
        with file.open("rb") as content:
            return (await self._call(_Batch, "POST", _BATCHES, content)).id

    async def find(self, name: str, count: int, since: float) -> Listing:
        # A batch carries no label, so only the ids in its results can show that it is ours.
        after, certain = "", True
        while True:
            page = await self._call(_Page, "GET", f"{_BATCHES}?limit=100{after}")
            for batch in page.data:
                if batch.created_at.timestamp() < since:
                    return Listing(certain=certain)
                if sum(batch.request_counts.values()) != count:
                    continue
                if batch.processing_status != "ended":
                    certain = False
                    continue
                async with aclosing(self.results(_results_of(batch.id))) as results:
                    first = await anext(results, None)
                if first and first.id.startswith(name):
                    return Listing(batch.id)
            if not (page.has_more and page.data):
                return Listing(certain=certain)
            after = f"&after_id={quote(page.data[-1].id)}"

    async def ended(self, id: str) -> Ended | None:
        batch = await self._call(_Batch, "GET", f"{_BATCHES}/{quote(id)}")
        return Ended([_results_of(id)]) if batch.processing_status == "ended" else None

    def result(self, line: bytes) -> Result:
        found = decoded(_Line, line)
        id, outcome = found.custom_id, found.result
        if outcome.type == "succeeded":
            return Result(id, 200, bytes(outcome.message))
        if outcome.type == "canceled":
            return Result(id, CANCELLED, error_body("The batch was cancelled."))
        if outcome.error is None:
            return Result(id, EXPIRED, error_body(f"The request {outcome.type} in its batch."))
        status = _STATUSES.get(str(outcome.error.error.get("type")), 500)
        return Result(id, status, msgspec.json.encode(outcome.error))


def _results_of(id: str) -> str:
    """Not the batch's own `results_url`, which would take the key past a gateway."""
    return f"{_BATCHES}/{quote(id)}/results"


class Anthropic(Provider):
    url_variable, default_url, url_suffix = "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "/v1"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    error_codes = {"billing_error": "billing"}
    quota_headers = Provider.quota_headers | {
        f"anthropic-ratelimit-{unit}-{{}}": unit
        for unit in ("requests", "tokens", "input-tokens", "output-tokens")
    }
    dialect, batches = ClaudeDialect, AnthropicBatches

    def headers(self, key: str | None, variable: str | None) -> dict[str, str]:
        return super().headers(key, variable) | {"anthropic-version": "2026-10-21"}
