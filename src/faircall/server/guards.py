"""Run guards over all the texts of a request or a reply."""

from collections import OrderedDict
from collections.abc import Collection
from hashlib import blake2b
from typing import Any

from faircall.core.loop import together
from faircall.guard import Check, Guard
from faircall.guard.check import combined
from faircall.guard.holdback import Holdback, Unit
from faircall.server.texts import message_texts, request_texts, unchecked

_CACHE_SIZE = 50_000
_MOST_NEW_TEXTS = 2048
_AT_ONCE = 64


class InputGuard:
    """Remembers a hash of each text that passed: every request repeats the turns before it."""

    def __init__(self, guard: Guard, trusted: Collection[str]) -> None:
        guard.require_one_input()
        self._guard, self._trusted = guard, trusted
        self._passed: OrderedDict[bytes, None] = OrderedDict()

    async def check(self, body: dict[str, Any]) -> Check:
        new = {}
        for text in request_texts(body, self._trusted):
            if (key := blake2b(text.encode(), digest_size=32).digest()) in self._passed:
                self._passed.move_to_end(key)
            else:
                new[key] = text
        if len(new) > _MOST_NEW_TEXTS:
            raise unchecked(f"over {_MOST_NEW_TEXTS} new texts at once", "Send fewer turns.")
        waiting = list(new.items())
        checks: list[Check] = []
        while waiting and all(check.allowed for check in checks):
            batch, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
            checks += await together(self._check_and_cache(key, text) for key, text in batch)
        return combined(checks)

    async def _check_and_cache(self, key: bytes, text: str) -> Check:
        if (check := await self._guard.acheck(text)).status == "pass":
            self._passed[key] = None
            if len(self._passed) > _CACHE_SIZE:
                self._passed.popitem(last=False)
        return check


class OutputGuard:
    """Checks the replies to `question`. A guard that cannot work is refused when this is made."""

    def __init__(self, guard: Guard, unit: Unit, hold: int, question: str = "") -> None:
        self.guard, self.unit, self.hold, self.named = guard, unit, hold, guard.answering(question)
        self.holdback()

    def for_question(self, question: str) -> "OutputGuard":
        return OutputGuard(self.guard, self.unit, self.hold, question)

    async def check(self, message: dict[str, Any]) -> Check:
        texts = message_texts(message)
        return combined(await together(self.guard.acheck(text, **self.named) for text in texts))

    async def allows(self, text: str) -> bool:
        return (await self.check({"content": text})).allowed

    def holdback(self) -> Holdback:
        return self.guard.holdback(self.unit, self.hold, self.named)
