"""OpenAI's Batch API: upload a file, start a batch on it, and read two files of results."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from faircall.providers.batches import (
    CANCELLED,
    EXPIRED,
    BatchApi,
    Ended,
    Listing,
    Result,
    decoded,
    error_body,
)


class _Error(Struct):
    code: str | None = None
    message: str | None = None


class _Errors(Struct):
    data: list[_Error] | None = None


class _File(Struct):
    id: str


class _Batch(Struct):
    id: str
    status: str
    created_at: float
    metadata: dict[str, Any] | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: _Errors | None = None


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _Response(Struct):
    status_code: int
    body: msgspec.Raw


class _Line(Struct):
    custom_id: str
    response: _Response | None = None
    error: _Error | None = None


class OpenAIBatches(BatchApi):
    MOST_REQUESTS = 50_000
    MOST_BYTES = 200 * 10**6
    FRAME = (b"", b"\n", b"\n")

    def entry(self, id: str, path: str, body: dict[str, Any]) -> bytes:
        line = {"custom_id": id, "method": "POST", "url": f"/v1{path}", "body": body}
        return msgspec.json.encode(line)

    async def create(self, file: Path, path: str, name: str) -> str:
        import aiohttp

        with file.open("rb") as content:
            form = aiohttp.FormData({"purpose": "batch"})
            form.add_field("file", content, filename=f"faircall-{name}.jsonl")
            uploaded = await self._call(_File, "POST", "/files", form)
        order = {
            "input_file_id": uploaded.id,
            "endpoint": f"/v1{path}",
            "completion_window": "24h",
            "metadata": {"faircall": name},
        }
        return (await self._call(_Batch, "POST", "/batches", msgspec.json.encode(order))).id

    async def find(self, name: str, count: int, since: float) -> Listing:
        after = ""
        while True:
            page = await self._call(_Page, "GET", f"/batches?limit=100{after}")
            for batch in page.data:
                if (batch.metadata or {}).get("faircall") == name:
                    return Listing(batch.id)
            if not (page.has_more and page.data) or page.data[-1].created_at < since:
                return Listing()
            after = f"&after={quote(page.data[-1].id)}"

    async def ended(self, id: str) -> Ended | None:
        batch = await self._call(_Batch, "GET", f"/batches/{quote(id)}")
        if batch.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        ids = filter(None, (batch.output_file_id, batch.error_file_id))
        files = [f"/files/{quote(file)}/content" for file in ids]
        if batch.status == "cancelled":
            return Ended(files, CANCELLED, "The batch was cancelled.")
        if batch.status != "failed":
            return Ended(files)
        error = ((batch.errors and batch.errors.data) or [_Error()])[0]
        full = error.code == "token_limit_exceeded"
        message = f"The batch failed: {error.message or 'no cause given'} ({error.code})"
        return Ended(files, 400 if error.code and not full else 500, message, full)

    def result(self, line: bytes) -> Result:
        found = decoded(_Line, line)
        if found.response:
            return Result(found.custom_id, found.response.status_code, bytes(found.response.body))
        error = found.error or _Error()
        status = {"batch_expired": EXPIRED, "batch_cancelled": CANCELLED}.get(error.code or "", 500)
        return Result(found.custom_id, status, error_body(error.message or "The request failed."))
