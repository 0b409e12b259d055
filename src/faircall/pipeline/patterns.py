"""The first stage: flags that terms or a regular expression decide, without a model."""

import asyncio
import os
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TypeVar

import regex

from faircall.backends.backend import threads
from faircall.core.case import Labels
from faircall.core.definition import Rule
from faircall.core.errors import CausedByText
from faircall.pipeline.terms import normalised, terms_pattern

T = TypeVar("T")
Left = Callable[[], float]
"""Gives the seconds that a search has left."""
_ON_THE_LOOP = 0.002
"""Seconds that a search may hold up the event loop before it starts again in a thread."""
_LOOK_BACK = 64


class _Matcher:
    """One flag's terms, in normalised text; or its pattern, in the text as it is."""

    def __init__(self, flag: str, pattern: str, *, normalises: bool) -> None:
        self.flag, self._normalises, self._pattern = flag, normalises, regex.compile(pattern)

    def _view(self, text: str, start: int) -> tuple[str, int]:
        """The text to search, and the place of `start` in it."""
        if not self._normalises:
            return text, start
        before = normalised(text[max(start - _LOOK_BACK, 0) : start])
        return before + normalised(text[start:]), len(before)

    def occurs(self, text: str, start: int, left: Left) -> bool:
        return bool(self._pattern.search(*self._view(text, start), timeout=left(), concurrent=True))

    @cached_property
    def _open_ended(self) -> regex.Pattern[str]:
        # It never matches, so it tries every way to. A partial match is then a way that ran
        # into the end of the text, or so near it that `\b` or `$` may yet change.
        return regex.compile(rf"(?:{self._pattern.pattern})(?=\n?+[\s\S])(?!)")

    def settled(self, text: str, start: int, left: Left) -> int | None:
        view, at = self._view(text, start)
        unsure = self._open_ended.search(view, at, partial=True, timeout=left(), concurrent=True)
        place = unsure.start() if unsure else len(view)
        match = self._pattern.search(view, at, timeout=left(), concurrent=True)
        if match and match.start() < place:
            return None
        ends = range(start + 1, len(text) + 1)
        return start + bisect_right(ends, place, key=lambda e: len(self._view(text[:e], start)[0]))


class Patterns:
    """A search that takes longer than `timeout` seconds raises DecisionError."""

    def __init__(self, rules: Mapping[str, Rule], timeout: float) -> None:
        self._timeout, self._matchers = timeout, []
        for flag, rule in rules.items():
            if rule.terms:
                terms = terms_pattern(map(str, rule.terms))
                self._matchers.append(_Matcher(flag, terms, normalises=True))
            if rule.pattern:
                self._matchers.append(_Matcher(flag, rule.pattern, normalises=False))

    async def found(self, texts: Collection[str], start: int = 0) -> Labels:
        """The flags whose terms or pattern occur in one of `texts`, from `start` on."""
        flags = await self._run(
            lambda left: {m.flag for m in self._matchers for x in texts if m.occurs(x, start, left)}
        )
        return tuple(sorted(flags))

    async def settled(self, text: str, start: int, flags: Collection[str]) -> int | None:
        """For a text that is still arriving: the first place from `start` on where more text
        could make or unmake a match of one of `flags`. None if a match is already certain."""
        places = await self._run(
            lambda left: [m.settled(text, start, left) for m in self._matchers if m.flag in flags]
        )
        known = [place for place in places if place is not None]
        return min(known, default=len(text)) if known == places else None

    async def _run(self, search: Callable[[Left], T]) -> T:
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
