"""OpenAI's and Anthropic's batch APIs, as routes for the fake: `Provider(routes=Batches())`."""

import asyncio
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from .errors import Violation, require

APIS = {"/v1/chat/completions": "chat", "/v1/responses": "responses"}
ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@dataclass
class Batch:
    id: str
    api: str
    bodies: dict
    size: int
    order: dict = field(default_factory=dict)
    created: float = field(default_factory=time.time)
    polls: int = 0
    outcomes: dict | None = None
    """By custom id, once it has ended: (status, body), "expired" or "cancelled"."""
    failure: dict | None = None


class Batches:
    """A batch ends on its second poll, unless `held`. Results come in reverse order.

    `fate(body)` may give "expired", "cancelled" or "missing" in place of the provider's answer.
    `faults` holds what goes wrong with the next creations: a status, "unconfirmed" (the batch is
    made, and the reply is a 500), or "hang" (it is made, and no reply comes).
    """

    def __init__(self):
        self.created = []
        self.files = {}
        self.faults = []
        self.failing_polls = 0
        self.held = False
        self.fate = lambda body: None
        self.limits = {"openai": (50_000, 200 * 10**6), "anthropic": (100_000, 256 * 10**6)}
        self.queue_limit = None

    @property
    def sizes(self):
        return [len(batch.bodies) for batch in self.created]

    def __call__(self, app, provider):
        self._provider = provider
        for method, path, handler in (
            ("POST", "/v1/files", self._upload),
            ("GET", "/v1/files/{id}/content", self._content),
            ("POST", "/v1/batches", self._create_openai),
            ("GET", "/v1/batches", self._list),
            ("GET", "/v1/batches/{id}", self._poll),
            ("POST", "/v1/messages/batches", self._create_anthropic),
            ("GET", "/v1/messages/batches", self._list),
            ("GET", "/v1/messages/batches/{id}", self._poll),
            ("GET", "/v1/messages/batches/{id}/results", self._results),
        ):
            app.router.add_route(method, path, self._checked(handler))

    def _checked(self, handler):
        async def checked(request):
            bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
            if request.headers.get("x-api-key", bearer) != self._provider.key:
                return _error(401, "Incorrect API key provided.")
            try:
                if "/messages/" in request.path:
                    require("anthropic-version" in request.headers, "anthropic-version", "missing")
                return await handler(request)
            except (Violation, ValueError, LookupError) as fault:
                self._provider.rejected.append(f"{request.path}: {fault!r}")
                return _error(400, str(fault))

        return checked

    async def _upload(self, request):
        form = await request.post()
        require(set(form) == {"purpose", "file"}, "form", "expected purpose and file")
        require(form["purpose"] == "batch", "purpose", "expected batch")
        require(form["file"].filename.endswith(".jsonl"), "file", "expected .jsonl")
        with form["file"].file as file:
            self.files[name := f"file-{len(self.files)}"] = file.read()
        described = {"id": name, "object": "file", "purpose": "batch", "status": "processed"}
        described |= {"bytes": len(self.files[name]), "filename": form["file"].filename}
        return web.json_response(described | {"created_at": int(time.time())})

    async def _content(self, request):
        return web.Response(body=self.files[request.match_info["id"]])

    async def _create_openai(self, request):
        require(request.content_type == "application/json", "content-type", "expected JSON")
        order = await request.json()
        known = {"input_file_id", "endpoint", "completion_window", "metadata"}
        require(order.keys() <= known, "body", "unknown key")
        require(order["completion_window"] == "24h", "completion_window", "expected 24h")
        data = self.files[order["input_file_id"]]
        lines = [json.loads(line) for line in data.splitlines()]
        for line in lines:
            require(line.keys() == {"custom_id", "method", "url", "body"}, "line", "wrong keys")
            require((line["method"], line["url"]) == ("POST", order["endpoint"]), "url", "differs")
        require(len({line["body"]["model"] for line in lines}) == 1, "model", "expected one")
        pairs = [(line["custom_id"], line["body"]) for line in lines]
        return await self._create("openai", APIS[order["endpoint"]], pairs, len(data), order)

    async def _create_anthropic(self, request):
        require(request.content_type == "application/json", "content-type", "expected JSON")
        body = json.loads(data := await request.read())
        require(body.keys() == {"requests"}, "body", "expected only requests")
        for each in body["requests"]:
            require(each.keys() == {"custom_id", "params"}, "requests", "wrong keys")
        pairs = [(each["custom_id"], each["params"]) for each in body["requests"]]
        return await self._create("anthropic", "messages", pairs, len(data), {})

    async def _create(self, vendor, api, pairs, size, order):
        most, largest = self.limits[vendor]
        require(0 < len(pairs) <= most and size <= largest, "requests", "too many, or too large")
        require(len(dict(pairs)) == len(pairs), "custom_id", "not unique")
        require(all(ID.fullmatch(name) for name, _ in pairs), "custom_id", "malformed")
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            return _error(fault, "The batch was not made.")
        self.created.append(batch := Batch(f"batch_{len(self.created)}", api, dict(pairs), size))
        batch.order = order
        queued = sum(len(each.bodies) for each in self.created if each.outcomes is None)
        if self.queue_limit and queued > self.queue_limit:
            batch.outcomes = {}
            batch.failure = {"code": "token_limit_exceeded", "message": "Enqueued token limit."}
        if fault == "hang":
            await asyncio.sleep(3600)
        return _error(500, "Try again.") if fault else web.json_response(self._shown(batch))

    async def _list(self, request):
        anthropic = "/messages/" in request.path
        found = [b for b in reversed(self.created) if (b.api == "messages") == anthropic]
        if after := request.query.get("after_id" if anthropic else "after"):
            found = found[[batch.id for batch in found].index(after) + 1 :]
        page = [self._advanced(batch) for batch in found[:2]]
        ends = {"first_id": page[0]["id"], "last_id": page[-1]["id"]} if page else {}
        return web.json_response({"data": page, "has_more": len(found) > 2, **ends})

    async def _poll(self, request):
        if self.failing_polls:
            self.failing_polls -= 1
            return _error(503, "Overloaded.")
        batch = self._find(request)
        return web.json_response(self._advanced(batch)) if batch else _error(404, "No such batch.")

    async def _results(self, request):
        outcomes = self._find(request).outcomes
        require(outcomes is not None, "id", "the batch has not ended")
        return web.Response(body=_lines(_anthropic_line(*item) for item in outcomes.items()))

    def _find(self, request):
        return next((batch for batch in self.created if batch.id == request.match_info["id"]), None)

    def _advanced(self, batch):
        batch.polls += 1
        if batch.outcomes is None and batch.polls >= 2 and not self.held:
            batch.outcomes = {
                name: fate or self._provider.answer(batch.api, body)
                for name, body in reversed(batch.bodies.items())
                if (fate := self.fate(body)) != "missing"
            }
        return self._shown(batch)

    def _shown(self, batch):
        return self._anthropic(batch) if batch.api == "messages" else self._openai(batch)

    def _openai(self, batch):
        shown = {"id": batch.id, "object": "batch", "created_at": int(batch.created), **batch.order}
        if batch.outcomes is None:
            return shown | {"status": "in_progress"}
        if batch.failure:
            return shown | {"status": "failed", "errors": {"data": [batch.failure]}}
        for kind, good in (("output", True), ("error", False)):
            if items := [item for item in batch.outcomes.items() if (item[1][0] == 200) == good]:
                shown[f"{kind}_file_id"] = name = f"file-{batch.id}-{kind}"
                self.files[name] = _lines(_openai_line(*item) for item in items)
        fates = [outcome for outcome in batch.outcomes.values() if isinstance(outcome, str)]
        return shown | {"status": fates[0] if fates else "completed"}

    def _anthropic(self, batch):
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        ended = batch.outcomes is not None
        for item in (batch.outcomes or {}).items():
            counts[_anthropic_line(*item)["result"]["type"]] += 1
        counts["processing"] = 0 if ended else len(batch.bodies)
        results = f"{self._provider.url}/v1/messages/batches/{batch.id}/results"
        return {
            "id": batch.id,
            "type": "message_batch",
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
            "expires_at": datetime.fromtimestamp(batch.created + 86_400, UTC).isoformat(),
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts,
            "results_url": results if ended else None,
        }


def _openai_line(name, outcome):
    line = {"id": f"batch_req_{name}", "custom_id": name, "response": None, "error": None}
    if isinstance(outcome, str):
        return line | {"error": {"code": f"batch_{outcome}", "message": f"The batch {outcome}."}}
    return line | {"response": {"status_code": outcome[0], "request_id": "r", "body": outcome[1]}}


def _anthropic_line(name, outcome):
    if isinstance(outcome, str):
        result = {"type": outcome.replace("cancelled", "canceled")}
    elif outcome[0] == 200:
        result = {"type": "succeeded", "message": outcome[1]}
    else:
        result = {"type": "errored", "error": outcome[1]}
    return {"custom_id": name, "result": result}


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def _error(status, message):
    return web.json_response({"error": {"message": message}}, status=status)
