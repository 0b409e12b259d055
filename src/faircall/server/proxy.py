"""POST /v1/chat/completions: the input guards, then the model, then the output guards."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from faircall.importers.values import first
from faircall.server import texts
from faircall.server.completions import DONE, Json, blocked, choice, event, new_head, with_choices
from faircall.server.guards import OutputGuard
from faircall.server.history import InputGuard, RequestBlocked
from faircall.server.loops import Via
from faircall.server.relay import Relay
from faircall.server.replies import HttpError, json_body, json_reply
from faircall.server.upstream import (
    Upstream,
    UpstreamError,
    bad_upstream,
    chunks,
    read_body,
    require_success,
)

_MOST_CHOICES = 128
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


@dataclass
class Proxy:
    upstream: Upstream
    before: InputGuard | None
    after: OutputGuard | None
    via: Via = field(default_factory=Via)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        via = self.via.onward(request.headers)
        body = await json_body(request)
        streams, count = _stream_and_count(body)
        question = texts.question_of(body)
        if guard := self.after.for_question(question) if self.after else None:
            texts.refuse_uncheckable_output(body)
        try:
            left_out = await self.before.left_out(body) if self.before else []
        except RequestBlocked as block:
            return _refusal(body, block, streams, count)
        for index in reversed(left_out):
            del body["messages"][index]
        relay = Relay(guard, count, self.before.remember_reply if self.before else lambda _: None)
        async with self.upstream.reply_to(body, via) as reply:
            headers = self.upstream.passed_headers(reply)
            if left_out:
                headers["X-Faircall-Left-Out"] = ", ".join(map(str, left_out[-100:]))
            try:
                await require_success(reply)
                if streams:
                    return await self._send(request, headers, relay.stream(chunks(reply)), guard)
                return json_reply(await relay.whole(await read_body(reply)), headers=headers)
            except (HttpError, UpstreamError) as error:
                failure = await self._failure(error, guard)
                return json_reply(failure.body, failure.status, headers | failure.headers)

    async def _send(
        self,
        request: web.Request,
        headers: dict[str, str],
        events: AsyncIterator[bytes],
        guard: OutputGuard | None,
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=headers | _STREAM_HEADERS)
        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                async for data in events:
                    await response.write(data)
            except (HttpError, UpstreamError) as error:
                # The status has gone. OpenAI's clients raise an error for an event of this form.
                await response.write(event((await self._failure(error, guard)).body))
            await response.write_eof()
        return response

    async def _failure(
        self, error: HttpError | UpstreamError, guard: OutputGuard | None
    ) -> HttpError:
        if isinstance(error, HttpError):
            return error
        try:
            return await self.upstream.relayed(error, guard)
        except HttpError:
            return bad_upstream("sent an error that cannot be checked")


def _stream_and_count(body: dict[str, Any]) -> tuple[bool, int]:
    """Whether the reply streams, and how many choices it has."""
    streams, count = body.get("stream"), 1 if body.get("n") is None else body["n"]
    if not isinstance(streams, bool | None):
        raise HttpError(400, "bad_input", '"stream" must be true or false.')
    if type(count) is not int or not 0 < count <= _MOST_CHOICES:
        raise HttpError(400, "bad_input", f'"n" must be a whole number from 1 to {_MOST_CHOICES}.')
    return bool(streams), count


def _refusal(body: Json, block: RequestBlocked, streams: bool, count: int) -> web.Response:
    """The reply to a request that never reaches the model."""
    head = new_head(str(body.get("model", "")))
    counted = head | {"usage": {f"{x}_tokens": 0 for x in ("prompt", "completion", "total")}}
    choices = [blocked(n, block.check, chunk=streams, place=block.place) for n in range(count)]
    if not streams:
        return json_reply(with_choices(counted, choices, chunk=False))
    openings = [choice(n, {"role": "assistant"}, None, chunk=True) for n in range(count)]
    values = [with_choices(head, [step], chunk=True) for step in (*openings, *choices)]
    if first(body.get("stream_options"), "include_usage"):
        values.append(with_choices(counted, [], chunk=True))
    return web.Response(body=b"".join(map(event, [*values, DONE])), headers=_STREAM_HEADERS)
