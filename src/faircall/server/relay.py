"""Pass a reply on to the client, whole or as a stream, through the output guards if there are any.

Of a guarded stream, text goes on as it passes, and all else waits for the choice's end.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from faircall.core.loop import together
from faircall.guard import Blocked
from faircall.guard.check import require_allowed
from faircall.server.completions import (
    DONE,
    MESSAGE_KEYS,
    EventReader,
    Json,
    blocked,
    choice,
    choice_extras_of,
    event,
    extras_of,
    head_of,
    read_completion,
    with_choices,
)
from faircall.server.deltas import Deltas
from faircall.server.guards import OutputGuard
from faircall.server.texts import looks_like_json, parts_of
from faircall.server.upstream import UpstreamError, bad_upstream

Sent = Callable[[Json], object]
"""Told of each message that the client gets, before the client has all of it."""

_OPENING = len("```json")


async def _checked(message: Json, guard: OutputGuard) -> Json:
    """What may be sent of a message. Raises Blocked."""
    known = {key: value for key, value in message.items() if key in MESSAGE_KEYS}
    if isinstance(known.get("content"), list):
        known["content"] = "".join(parts_of(known["content"]))
    require_allowed(await guard.check(known))
    others = {key: value for key, value in message.items() if key not in {*known, "role"}}
    return known | await guard.vetted(others)


class _ChoiceStream:
    """One choice of a guarded stream."""

    def __init__(self, index: int, guard: OutputGuard, sent: Sent) -> None:
        self._index, self._guard, self._sent = index, guard, sent
        self._held, self._rest = guard.holdback(), Deltas()
        self._flowing = self._started = self.closed = self.is_blocked = False
        self.ending: str | None = None
        self._opening = ""
        self._content: list[str] = []
        self._shown: list[str] = []
        self._extras: Json = {}

    def add(self, step: Json) -> None:
        if self.ending or self.closed:
            return
        delta = step.get("delta") or {}
        self._add_content("".join(parts_of(delta.pop("content", None))))
        self._rest.add(delta)
        self._extras |= choice_extras_of(step)
        self.ending = step.get("finish_reason") or None

    def _add_content(self, text: str) -> None:
        """JSON is kept whole, since its escapes could hide a word from a check of the parts."""
        self._content.append(text)
        if self._flowing:
            self._held.add(text)
            return
        self._opening = (self._opening + text).lstrip()[:_OPENING]
        if len(self._opening) == _OPENING and not looks_like_json(self._opening):
            self._flowing = True
            self._held.add("".join(self._content))

    @property
    def unsent(self) -> str:
        return "".join(self._content)[sum(map(len, self._shown)) :]

    async def advance(self) -> list[Json]:
        """The choices to send for what has been added."""
        if self.closed:
            return []
        steps = [] if self._started else [self._step({"role": "assistant"})]
        self._started, self.closed = True, self.ending is not None
        rest: Json = {}
        try:
            if self.closed:
                whole = {} if self._flowing or not self.unsent else {"content": self.unsent}
                rest = await _checked(self._rest.message | whole, self._guard)
            if (self.closed or self._held.due) and (
                text := await self._held.release(final=self.closed)
            ):
                self._shown.append(text)
                steps.append(self._step({"content": text}))
        except Blocked as stop:
            self.closed = self.is_blocked = True
            last = blocked(self._index, stop.check, chunk=True, lead="\n\n" * bool(self._shown))
            self._sent({"content": "".join(self._shown) + last["delta"]["content"]})
            return [*steps, last]
        if not self.closed:
            return steps
        self._sent({"content": "".join(self._shown)} | rest)
        last = await self._guard.vetted(self._extras) | self._step({}, self.ending)
        return [*steps, self._step(rest), last] if rest else [*steps, last]

    def _step(self, message: Json, ending: str | None = None) -> Json:
        return choice(self._index, message, ending, chunk=True)


@dataclass
class Relay:
    """Relays a reply of `count` choices. Raises HttpError or UpstreamError if it is broken."""

    guard: OutputGuard | None
    count: int
    sent: Sent

    async def whole(self, data: bytes) -> Json:
        completion = read_completion(data, self.count)
        choices = completion.get("choices") or []
        if not 0 < len(choices) <= self.count or any(c.get("message") is None for c in choices):
            raise bad_upstream("sent the wrong number of messages")
        if guard := self.guard:
            choices = await together(_checked_choice(each, guard) for each in choices)
            head = head_of(completion) | {"usage": completion.get("usage")}
            if not any("faircall" in each for each in choices):
                head |= await guard.vetted(extras_of(completion))
            completion = with_choices(head, choices, chunk=False)
        for each in choices:
            self.sent(each["message"])
        return completion

    async def stream(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        arrivals = self._arrivals(source)
        values = self._guarded(arrivals, self.guard) if self.guard else self._unguarded(arrivals)
        async for value in values:
            # A comment, like the upstream's own, keeps a waiting connection open.
            yield event(value) if value else b": waiting\n\n"
        yield event(DONE)

    async def _arrivals(self, source: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
        """Each time, the events that have come since the last; none for a comment."""
        reader = EventReader()
        async for chunk in source:
            try:
                events = reader.feed(chunk)
            except ValueError:
                raise bad_upstream("sent an event without end") from None
            parts = events[: events.index(DONE)] if DONE in events else events
            if parts or chunk.startswith(b":"):
                yield parts
            if DONE in events:
                return

    async def _unguarded(self, arrivals: AsyncIterator[list[bytes]]) -> AsyncIterator[Json]:
        choices: dict[int, Deltas] = {}
        ended = set()
        async for events in arrivals:
            if not events:
                yield {}
            for data in events:
                part = read_completion(data, self.count)
                for step in part.get("choices") or ():
                    deltas, delta = choices.setdefault(step["index"], Deltas()), step.get("delta")
                    deltas.add(_with_plain_content(delta or {}))
                    if step.get("finish_reason"):
                        ended.add(step["index"])
                        self.sent(deltas.message)
                yield part
        if not choices or ended != set(choices):
            raise bad_upstream("ended its stream before the reply was complete")

    async def _guarded(
        self, arrivals: AsyncIterator[list[bytes]], guard: OutputGuard
    ) -> AsyncIterator[Json]:
        """All that arrives during one check goes into the next, so a slow guard keeps up."""
        choices: dict[int, _ChoiceStream] = {}
        head: Json = {}
        extras: Json = {}
        counted: Json = {}

        async def closing_head() -> Json:
            is_clean = not any(stream.is_blocked for stream in choices.values())
            return head | (await guard.vetted(extras) if is_clean else {})

        async for events in arrivals:
            if not events:
                yield {}
            for data in events:
                try:
                    part = read_completion(data, self.count)
                except UpstreamError as error:
                    error.unsent = [stream.unsent for stream in choices.values()]
                    raise
                head |= {key: value for key, value in head_of(part).items() if value}
                extras |= extras_of(part)
                counted = part if part.get("usage") else counted
                for step in part.get("choices") or ():
                    if (index := step["index"]) not in choices:
                        choices[index] = _ChoiceStream(index, guard, self.sent)
                    choices[index].add(step)
            for steps in await together(stream.advance() for stream in choices.values()):
                for step in steps:
                    top = await closing_head() if step["finish_reason"] else head
                    yield with_choices(top, [step], chunk=True)
            # Hanging up stops the model from writing, at a price, what nobody will see.
            if sum(each.is_blocked and not each.ending for each in choices.values()) == self.count:
                break
        if not choices or not all(stream.closed for stream in choices.values()):
            raise bad_upstream("ended its stream before the reply was complete")
        if counted:
            # A client that did not ask for usage may read `choices[0]` of every event.
            empty = [choice(c["index"], {}, None, chunk=True) for c in counted.get("choices") or ()]
            top = await closing_head() | {"usage": counted["usage"]}
            yield with_choices(top, empty, chunk=True)


def _with_plain_content(delta: Json) -> Json:
    return delta | {"content": "".join(parts_of(delta.get("content")))}


async def _checked_choice(given: Json, guard: OutputGuard) -> Json:
    try:
        message = await _checked(given["message"], guard)
    except Blocked as stop:
        return blocked(given["index"], stop.check, chunk=False)
    own = choice(given["index"], message, given.get("finish_reason") or None, chunk=False)
    return await guard.vetted(choice_extras_of(given)) | own
