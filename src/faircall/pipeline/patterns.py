"""The first stage: flags that terms or a regular expression decide, without a model."""

import asyncio
import os
import time
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import regex

from faircall.backends.backend import threads
from faircall.core.case import Labels
from faircall.core.errors import CausedByText

T = TypeVar("T")
_ON_THE_LOOP = 0.002
"""Seconds that a search may hold up the event loop before it starts again in a thread."""


class Patterns:
    """A search that takes longer than `timeout` seconds raises DecisionError."""

    def __init__(self, patterns: Mapping[str, str], timeout: float) -> None:
        self._compiled = {name: regex.compile(text) for name, text in sorted(patterns.items())}
        # These never match, so they try every way to. A partial match is then a way that ran
        # into the end of the text, or so near it that `\b` or `$` may yet change.
        self._open_ended = {
            name: regex.compile(rf"(?:{text})(?=\n?+[\s\S])(?!)") for name, text in patterns.items()
        }
        self._timeout = timeout

    async def found(self, texts: Collection[str]) -> Labels:
        """The flags whose pattern occurs in one of `texts`."""
        return await self._run(
            lambda left: tuple(
                name
                for name, pattern in self._compiled.items()
                if any(pattern.search(text, timeout=left(), concurrent=True) for text in texts)
            )
        )

    async def settled(self, text: str, start: int, flags: Collection[str]) -> int | None:
        """For a text that is still arriving: the first place from `start` on where more text
        could make or unmake a match of one of `flags`. None if a match is already certain."""

        def search(left: Callable[[], float]) -> int | None:
            first = len(text)
            for name in self._compiled.keys() & flags:
                unsure = self._open_ended[name].search(
                    text, start, partial=True, timeout=left(), concurrent=True
                )
                place = unsure.start() if unsure else len(text)
                match = self._compiled[name].search(text, start, timeout=left(), concurrent=True)
                if match and match.start() < place:
                    return None
                first = min(first, place)
            return first

        return await self._run(search)

    async def _run(self, search: Callable[[Callable[[], float]], T]) -> T:
        def within(seconds: float) -> T:
            deadline = time.monotonic() + seconds
            return search(lambda: max(deadline - time.monotonic(), 1e-6))

        try:
            return within(_ON_THE_LOOP)
        except TimeoutError:
            pass
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._timeout):
                return await loop.run_in_executor(threads(os.getpid()), within, self._timeout)
        except TimeoutError:
            raise CausedByText(
                "timeout",
                f"A pattern took over {self._timeout:g} s on this text (`guard.timeout`). "
                "Give its repeats a bound, such as {1,64}.",
            ) from None
