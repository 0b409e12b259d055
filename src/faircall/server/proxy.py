"""POST /v1/chat/completions: the input guards, then the model, then the output guards."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from faircall.core.loop import together
from faircall.guard import Check, Guard
from faircall.guard.holdback import Unit
from faircall.server import texts
from faircall.server.completions import Choice, Completion, blocked, choice
from faircall.server.events import DONE, event
from faircall.server.relay import relayed
from faircall.server.replies import Refusal, json_body, json_reply
from faircall.server.screens import ReplyScreen, RequestScreen
from faircall.server.upstream import Upstream, arriving, bad_upstream, whole

_MOST_CHOICES = 128
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class Proxy:
    def __init__(
        self,
        upstream: Upstream,
        before: Guard | None,
        after: Guard | None,
        *,
        trusted: Collection[str],
        unit: Unit,
        hold: int,
    ) -> None:
        self._upstream, self._after, self._unit, self._hold = upstream, after, unit, hold
        self._before = RequestScreen(before, trusted) if before else None
        self._screen("")  # An output guard that cannot work is refused now, not at each request.

    def _screen(self, question: str) -> ReplyScreen | None:
        if self._after is None:
            return None
        screen = ReplyScreen(self._after, self._after.answering(question), self._unit, self._hold)
        screen.holdback()
        return screen

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await json_body(request)
        streams, count = _form(body)
        if screen := self._screen(texts.question_of(body)):
            texts.refuse_uncheckable_output(body)
        if self._before and not (check := await self._before.check(body)).allowed:
            head = Completion.unsent(str(body.get("model", "")))
            if streams:
                return await _send(request, _events(_turned_away(head, check, count)))
            choices = [blocked(index, check, chunk=False) for index in range(count)]
            return json_reply(head.holding(choices, chunk=False))
        async with self._upstream.reply_to(body, screen.allows if screen else None) as reply:
            if streams:
                source = arriving(reply)
                return await _send(
                    request, _events(relayed(source, screen, count)) if screen else source
                )
            data = await whole(reply)
        if screen is None:
            return web.Response(body=data, content_type="application/json")
        completion = Completion.read(data)
        if not 0 < len(completion.choices) <= count:
            raise bad_upstream("sent the wrong number of choices")
        choices = await together(_screened(each, screen) for each in completion.choices)
        return json_reply(completion.holding(choices, chunk=False))


def _form(body: dict[str, Any]) -> tuple[bool, int]:
    """Whether the reply streams, and how many choices it has."""
    streams, count = body.get("stream"), 1 if body.get("n") is None else body["n"]
    if not isinstance(streams, bool | None):
        raise Refusal(400, "bad_input", '"stream" must be true or false.')
    if type(count) is not int or not 0 < count <= _MOST_CHOICES:
        raise Refusal(400, "bad_input", f'"n" must be a whole number from 1 to {_MOST_CHOICES}.')
    return bool(streams), count


async def _screened(given: Choice, screen: ReplyScreen) -> dict[str, Any]:
    if given.message is None:
        raise bad_upstream("sent a choice without a message")
    said = msgspec.to_builtins(given.message)
    if not (check := await screen.check(said)).allowed:
        return blocked(given.index, check, chunk=False)
    return choice(given.index, said, given.ending, chunk=False)


async def _turned_away(head: Completion, check: Check, count: int) -> AsyncIterator[dict[str, Any]]:
    for index in range(count):
        yield head.holding([choice(index, {"role": "assistant"}, None, chunk=True)], chunk=True)
        yield head.holding([blocked(index, check, chunk=True)], chunk=True)


async def _events(values: AsyncIterator[dict[str, Any]]) -> AsyncIterator[bytes]:
    async for value in values:
        yield event(value)
    yield event(DONE)


async def _send(request: web.Request, events: AsyncIterator[bytes]) -> web.StreamResponse:
    response = web.StreamResponse(headers=_STREAM_HEADERS)
    with suppress(ConnectionError):
        await response.prepare(request)
        try:
            async for data in events:
                await response.write(data)
        except Refusal as refusal:
            # The status has gone. OpenAI's clients raise an error for an event of this form.
            await response.write(event(refusal.body))
        await response.write_eof()
    return response
