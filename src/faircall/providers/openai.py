"""OpenAI: its GPT models and its Batch API."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from faircall.providers.base import Provider
from faircall.providers.batches import CANCELLED, EXPIRED, BatchApi, Ended, Listing, Result, decoded
from faircall.providers.dialect import FEW_ALTERNATIVES, Dialect
from faircall.providers.environment import setting
from faircall.providers.errors import error_body


class GptDialect(Dialect):
    def read_name(self, name: str, *, reasons: bool = False) -> None:
        gpt = re.match(r"gpt-(\d+(?:\.\d+)?)", name)
        version = float(gpt[1]) if gpt and "-chat" not in name else 0.0
        version = version if version < 35 else 3.5  # Azure spells 3.5 "35".
        super().read_name(name, reasons=version >= 5)
        must = self.only_responses or "-astra" in name or ("-sol" in name and version >= 6.1)
        self.can_skip_reasoning = version >= 5.1 and not must
        self.chat_tools_forbid_reasoning = version >= 5.4
        self.has_cache_breakpoints = version >= 5.6
        if 5.4 <= version <= 5.6:
            self.most_alternatives = FEW_ALTERNATIVES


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
    """Uploads a file, starts a batch on it, and reads two files of results."""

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


class OpenAI(Provider):
    url_variable, default_url = "OPENAI_BASE_URL", "https://api.openai.com/v1"
    key_variables = ("OPENAI_API_KEY",)
    error_codes = {"organization_usage_limit_exceeded": "billing"}
    dialect, batches = GptDialect, OpenAIBatches

    def headers(self, key: str | None, variable: str | None) -> dict[str, str]:
        headers = super().headers(key, variable)
        for header, name in (("Organization", "OPENAI_ORG_ID"), ("Project", "OPENAI_PROJECT_ID")):
            if not self.spec.base_url and (value := setting(name)):
                headers[f"OpenAI-{header}"] = value
        return headers
