"""POST /v1/chat/completions: the input guards, then the model, then the output guards."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web

from faircall.core.loop import together
from faircall.guard import Check
from faircall.server import texts
from faircall.server.completions import DONE, Choice, Completion, blocked, choice, event
from faircall.server.guards import InputGuard, OutputGuard
from faircall.server.relay import relayed
from faircall.server.replies import HttpError, json_body, json_reply
from faircall.server.upstream import Upstream, bad_upstream, chunks, read_body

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

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await json_body(request)
        streams, count = _stream_and_count(body)
        question = texts.question_of(body)
        if guard := self.after.for_question(question) if self.after else None:
            texts.refuse_uncheckable_output(body)
        if self.before and not (check := await self.before.check(body)).allowed:
            head = Completion.unsent(str(body.get("model", "")))
            if streams:
                return await _send(request, _events(_blocked_stream(head, check, count)))
            choices = [blocked(index, check, chunk=False) for index in range(count)]
            return json_reply(head.with_choices(choices, chunk=False))
        async with self.upstream.reply_to(body, guard.allows if guard else None) as reply:
            if streams:
                source = chunks(reply)
                return await _send(
                    request, _events(relayed(source, guard, count)) if guard else source
                )
            data = await read_body(reply)
        if guard is None:
            return web.Response(body=data, content_type="application/json")
        completion = Completion.read(data)
        if not 0 < len(completion.choices) <= count:
            raise bad_upstream("sent the wrong number of choices")
        choices = await together(_checked_choice(each, guard) for each in completion.choices)
        return json_reply(completion.with_choices(choices, chunk=False))


def _stream_and_count(body: dict[str, Any]) -> tuple[bool, int]:
    """Whether the reply streams, and how many choices it has."""
    streams, count = body.get("stream"), 1 if body.get("n") is None else body["n"]
    if not isinstance(streams, bool | None):
        raise HttpError(400, "bad_input", '"stream" must be true or false.')
    if type(count) is not int or not 0 < count <= _MOST_CHOICES:
        raise HttpError(400, "bad_input", f'"n" must be a whole number from 1 to {_MOST_CHOICES}.')
    return bool(streams), count


async def _checked_choice(given: Choice, guard: OutputGuard) -> dict[str, Any]:
    if given.message is None:
        raise bad_upstream("sent a choice without a message")
    message = msgspec.to_builtins(given.message)
    if not (check := await guard.check(message)).allowed:
        return blocked(given.index, check, chunk=False)
    return choice(given.index, message, given.ending, chunk=False)


async def _blocked_stream(
    head: Completion, check: Check, count: int
) -> AsyncIterator[dict[str, Any]]:
    for index in range(count):
        yield head.with_choices(
            [choice(index, {"role": "assistant"}, None, chunk=True)], chunk=True
        )
        yield head.with_choices([blocked(index, check, chunk=True)], chunk=True)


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
        except HttpError as failure:
            # The status has gone. OpenAI's clients raise an error for an event of this form.
            await response.write(event(failure.body))
        await response.write_eof()
    return response
