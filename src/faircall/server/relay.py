"""Guard a streamed reply. Its text goes on as it passes; all else waits for the choice's end."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec

from faircall.core.loop import together
from faircall.guard import Blocked
from faircall.guard.check import require_allowed
from faircall.server.completions import DONE, Choice, Completion, EventReader, blocked, choice
from faircall.server.guards import OutputGuard
from faircall.server.texts import looks_like_json
from faircall.server.upstream import bad_upstream

_OPENING = len("```json")


class _ChoiceStream:
    """One choice of a stream."""

    def __init__(self, index: int, guard: OutputGuard) -> None:
        self._index, self._guard = index, guard
        self._held = guard.holdback()
        self._flowing = self._started = self._has_shown = self.closed = False
        self._ending: str | None = None
        self._opening = ""
        # Fragments, by their place in the message.
        self._kept: dict[tuple[Any, ...], list[str]] = {}
        self._annotations: list[Any] = []

    def add(self, step: Choice) -> None:
        if self._ending or self.closed:
            return
        message = msgspec.to_builtins(step.delta) or {}
        self._add_content(message.pop("content", ""))
        self._annotations += message.pop("annotations", [])
        for position, call in enumerate(message.pop("tool_calls", [])):
            if not isinstance(index := call.pop("index", position), int):
                raise bad_upstream("sent a tool call without a number")
            self._keep(("tool_calls", index), call)
        self._keep((), message)
        self._ending = step.ending if step.finish_reason else None

    def _add_content(self, text: str) -> None:
        """JSON is kept whole, since its escapes could hide a word from a check of the parts."""
        if self._flowing:
            self._held.add(text)
            return
        self._keep((), {"content": text} if text else {})
        self._opening = (self._opening + text).lstrip()[:_OPENING]
        if len(self._opening) == _OPENING and not looks_like_json(self._opening):
            self._flowing = True
            self._held.add("".join(self._kept.pop(("content",))))

    def _keep(self, place: tuple[Any, ...], fields: dict[str, Any]) -> None:
        for key, value in fields.items():
            if key in ("function", "custom", "function_call") and isinstance(value, dict):
                self._keep((*place, key), {k: v for k, v in value.items() if isinstance(v, str)})
            elif isinstance(value, str):
                fragments = self._kept.setdefault((*place, key), [])
                # Some servers repeat these in every event.
                if key not in ("id", "type", "name") or value not in fragments:
                    fragments.append(value)

    def _rest(self) -> dict[str, Any]:
        message: dict[Any, Any] = {"annotations": self._annotations} if self._annotations else {}
        for (*parents, key), fragments in self._kept.items():
            holder = message
            for parent in parents:
                if not isinstance(holder := holder.setdefault(parent, {}), dict):
                    raise bad_upstream("sent a malformed tool call")
            holder[key] = "".join(fragments)
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [{"index": index, **call} for index, call in calls.items()]
        return message

    async def advance(self) -> list[dict[str, Any]]:
        """The choices to send for what has been added."""
        if self.closed:
            return []
        steps = [] if self._started else [self._step({"role": "assistant"})]
        self._started, self.closed = True, self._ending is not None
        try:
            rest = self._rest() if self.closed else {}
            require_allowed(await self._guard.check(rest))
            if (self.closed or self._held.due) and (
                text := await self._held.release(final=self.closed)
            ):
                self._has_shown = True
                steps.append(self._step({"content": text}))
        except Blocked as stop:
            self.closed = True
            lead = "\n\n" if self._has_shown else ""
            return [*steps, blocked(self._index, stop.check, chunk=True, lead=lead)]
        steps += [self._step(rest)] if rest else []
        return [*steps, self._step({}, self._ending)] if self.closed else steps

    @property
    def cut_short(self) -> bool:
        return self.closed and not self._ending

    def _step(self, message: dict[str, Any], ending: str | None = None) -> dict[str, Any]:
        return choice(self._index, message, ending, chunk=True)


async def relayed(
    source: AsyncIterator[bytes], guard: OutputGuard, count: int
) -> AsyncIterator[dict[str, Any]]:
    """The events to send for a stream of `count` choices. Raises HttpError if it is broken.

    All that arrives during one check goes into the next, so a slow guard does not fall behind.
    """
    reader = EventReader()
    choices: dict[int, _ChoiceStream] = {}
    head = counted = None
    async for chunk in source:
        try:
            events = reader.feed(chunk)
        except ValueError:
            raise bad_upstream("sent an event without end") from None
        for data in events[: events.index(DONE)] if DONE in events else events:
            part = Completion.read(data)
            head = part if part.choices else head
            counted = part if part.usage else counted
            for step in part.choices:
                if not 0 <= step.index < count:
                    raise bad_upstream("sent a choice that was not asked for")
                if step.index not in choices:
                    choices[step.index] = _ChoiceStream(step.index, guard)
                choices[step.index].add(step)
        if head:
            for steps in await together(stream.advance() for stream in choices.values()):
                for each in steps:
                    yield head.with_choices([each], chunk=True)
        # Hanging up stops the model from writing, at a price, what nobody will see.
        if DONE in events or sum(stream.cut_short for stream in choices.values()) == count:
            break
    if not choices or not all(stream.closed for stream in choices.values()):
        raise bad_upstream("ended its stream before the reply was complete")
    if counted:
        yield counted.with_choices([], chunk=True)
