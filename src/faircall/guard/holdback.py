"""Hold a stream's text until it has been checked."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from faircall.core.errors import DecisionError, InputError
from faircall.core.loop import together
from faircall.guard.check import combined, require_allowed
from faircall.guard.checker import Checker

Unit = Literal["sentence", "paragraph"]

HOLD = 1
"""Text passes a part at a time, so one character makes each part wait for the next."""

_REREADING = 2.25
"""A check waits until earlier ones have sent at most this multiple of its text. With itself, the
last check and the overlap of windows, a stream then sends under five times its length."""
_QUICK = 0.1
"""Seconds. A check that uses no tokens and takes less than this is free of that limit."""
_MOST_FREE = 250_000
"""Characters that a model may read in free checks: enough to pass 90 sentences one by one."""
_LONGEST_UNIT = 2000
_HELD_MID_SENTENCE = 200

_WIDE_STOPS = "\u3002\uff01\uff1f"
_GAP = re.compile(rf"(?<!\s)\s++(?=\S)|(?<=[{_WIDE_STOPS}])(?=\w)")
_STOP = re.compile(rf"[.!?…\u0964\u061f{_WIDE_STOPS}][\"'\u201d\u2019)\]*_]{{0,3}}\Z")
_ABBREVIATION = re.compile(r"(\b([A-Z]|Dr|Mrs?|Ms|Prof|St|No|Tel|e\.g|i\.e)|(\A|\n)\d\d?)\.\Z")
_IN_NUMBER = re.compile(r"\d[-.)]{0,2}\Z")


def _ends_unit(text: str, gap: re.Match[str], unit: Unit) -> bool:
    before, after = text[max(gap.start() - 8, 0) : gap.start()], text[gap.end()]
    if _IN_NUMBER.search(before) and (after.isdigit() or after in "(-"):
        return False  # A phone or card number may go on past a full stop or a line break.
    if unit == "paragraph":
        return gap[0].count("\n") > 1
    return "\n" in gap[0] or bool(_STOP.search(before) and not _ABBREVIATION.search(before))


class Holdback:
    """`add` each chunk, `release` whenever `due`, and once more, as `final`, at the end.

    Each check is of all the text so far, and text is released only up to the end of a check.
    """

    def __init__(
        self, checkers: Sequence[Checker], named: Mapping[str, Any], unit: Unit, hold: int
    ) -> None:
        if unit not in ("sentence", "paragraph") or not isinstance(hold, int) or hold < 0:
            raise InputError('A stream goes `by` "sentence" or "paragraph"; `hold` is 0 or more.')
        for checker in checkers:
            checker.inputs("", named)
        self._checkers, self._named, self._unit, self._hold = checkers, named, unit, hold
        self._has_model = any(checker.decision.shape.needs_model for checker in checkers)
        self._limit = min(checker.decision.guard.max_chars for checker in checkers)
        self._text = ""
        # The rest are places in the text.
        self._ends: list[int] = []
        """Where sentences or paragraphs end, after the last check."""
        self._passed: list[tuple[int, int]] = []
        """Where each unreleased check ended, and how far a later one must reach to release it."""
        self._released = self._checked = self._scanned = self._tried = self._next_try = 0
        self._read = self._spent = 0
        """Characters that a model has read, and those in the checks that were not free."""

    def add(self, chunk: str | None) -> None:
        if not isinstance(chunk, str | None):
            raise InputError(f"A stream's chunks must be text, not {type(chunk).__name__}.")
        self._text += chunk or ""
        if chunk and len(self._text) <= self._limit and (solid := chunk.rstrip()):
            gaps = _GAP.finditer(self._text, self._scanned)
            self._ends += [gap.end() for gap in gaps if _ends_unit(self._text, gap, self._unit)]
            self._scanned = len(self._text) - len(chunk) + len(solid)

    @property
    def due(self) -> bool:
        reach = self._reach
        affordable = reach >= max(self._next_try, self._spent / _REREADING)
        return len(self._text) > self._limit or (reach > self._tried and affordable)

    @property
    def _reach(self) -> int:
        """Where the next check could end."""
        last = self._ends[-1] if self._ends else self._checked
        overlong = len(self._text) - max(last, self._tried) >= _LONGEST_UNIT
        return len(self._text) if overlong else last

    async def release(self, *, final: bool = False) -> str:
        """The text that may now be shown, which can be empty. Raises Blocked."""
        whole = final or len(self._text) > self._limit
        end = len(self._text) if whole else await self._next_end()
        if end > self._checked:
            # Without a model, finding that end has checked all but the other inputs.
            if self._has_model or end == len(self._text) or not self._checked:
                await self._check(end)
            self._pass(end)
        ready = [place for place, needed in self._passed if final or needed <= self._checked]
        start, self._released = self._released, max(ready, default=self._released)
        self._passed = [each for each in self._passed if each[0] > self._released]
        return self._text[start : self._released]

    async def _next_end(self) -> int:
        """The furthest end before which no pattern can still begin; all, if one has matched."""
        text = self._text
        end = self._tried = self._reach
        # While a pattern holds much text, searching it ever more rarely keeps the cost linear.
        held = end - self._checked
        self._next_try = end + held // 4 if held > _LONGEST_UNIT else 0
        searches = [
            (checker.pipeline.patterns, checker.decision.shape.blocking)
            for checker in self._checkers
            if checker.pipeline.patterns
        ]
        recent = max(self._checked - _LONGEST_UNIT, 0)
        try:
            for patterns, flags in searches:
                if (settled := await patterns.settled(text, self._checked, flags)) is None:
                    return len(text)
                if settled < end:
                    mid_sentence = settled - _LONGEST_UNIT // 2 > max(self._checked, *self._ends, 0)
                    ends = [place for place in self._ends if place <= settled]
                    end = settled if mid_sentence else max(ends, default=0)
            for patterns, flags in searches:
                # Cut off here, the text can match where the whole would not, as `a$` does.
                if not flags.isdisjoint(await patterns.found([text[:end]], recent)):
                    return 0
        except DecisionError:
            return len(text)  # The check meets the slow pattern too, and reports it.
        return end

    async def _check(self, end: int) -> None:
        text = self._text[:end]
        check = combined(await together(each.check(text, self._named) for each in self._checkers))
        require_allowed(check)
        self._read += end * self._has_model
        is_dear = check.usage.input_tokens or check.usage.cost or check.latency > _QUICK
        self._spent += end if is_dear or self._read > _MOST_FREE else 0

    def _pass(self, end: int) -> None:
        # A pattern holds back for itself exactly what could still match.
        hold = self._hold if end in self._ends else max(self._hold, _HELD_MID_SENTENCE)
        self._passed.append((end, end + hold * self._has_model))
        self._checked, self._ends = end, [place for place in self._ends if place > end]
