"""Run the output guards over a reply, and remember what guards have said of a text."""

import copy
from collections import OrderedDict
from hashlib import blake2b
from typing import Any, Self

import msgspec

from faircall.core.loop import together
from faircall.guard import Check, Guard
from faircall.guard.check import combined
from faircall.guard.holdback import Holdback, Unit
from faircall.server.texts import MEDIA, field_texts, is_word, message_texts

_CACHE_SIZE = 200_000


def digest(*values: Any) -> bytes:
    return blake2b(msgspec.msgpack.encode(values), digest_size=32).digest()


class Outcomes:
    """Whether each recent check passed, by a digest. It holds no text."""

    def __init__(self) -> None:
        self._passed: OrderedDict[bytes, bool] = OrderedDict()

    def get(self, key: bytes) -> bool | None:
        if key in self._passed:
            self._passed.move_to_end(key)
        return self._passed.get(key)

    def put(self, key: bytes, *, passed: bool) -> None:
        self._passed[key] = passed
        if len(self._passed) > _CACHE_SIZE:
            self._passed.popitem(last=False)


class OutputGuard:
    """Checks replies. A guard that cannot work is refused when this is made."""

    def __init__(self, guard: Guard, unit: Unit, hold: int) -> None:
        self._guard, self._unit, self._hold = guard, unit, hold
        self._named, self._words = guard.answering(""), Outcomes()
        self.holdback()

    def for_question(self, question: str) -> Self:
        twin = copy.copy(self)
        twin._named = self._guard.answering(question)
        return twin

    async def check(self, message: dict[str, Any]) -> Check:
        return await self._check_texts(message_texts(message))

    async def _check_texts(self, texts: list[str]) -> Check:
        return combined(await together(self._guard.acheck(text, **self._named) for text in texts))

    async def allows(self, text: str) -> bool:
        return (await self.check({"content": text})).allowed

    async def vetted(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Those of a vendor's own fields that hold no text, or only text that passes."""
        keys = [key for key in fields if key not in MEDIA]
        passed = await together(self._passes(field_texts({key: fields[key]})) for key in keys)
        return {key: fields[key] for key, is_kept in zip(keys, passed, strict=True) if is_kept}

    async def _passes(self, texts: list[str]) -> bool:
        if self._words.get(key := digest(texts)):
            return True
        check = await self._check_texts(texts)
        # Such words as a provider's name come with every reply.
        if check.status == "pass" and all(is_word(text.replace("\n", "")) for text in texts):
            self._words.put(key, passed=True)
        return check.allowed

    def holdback(self) -> Holdback:
        return self._guard.holdback(self._unit, self._hold, self._named)
