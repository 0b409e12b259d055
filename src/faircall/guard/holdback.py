"""Hold a stream's text until it has been checked."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from faircall.core.errors import InputError
from faircall.core.loop import together
from faircall.guard.check import combined, require_allowed
from faircall.guard.checker import Checker, Excerpt
from faircall.guard.prefixes import undecided_from

Unit = Literal["sentence", "paragraph"]

HOLD = 1
"""Text passes a part at a time, so one character makes each part wait for the next."""

_CONTEXT = 600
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

    A model sees each part once as new text, and again only within a bounded context.
    """

    def __init__(
        self, checkers: Sequence[Checker], named: Mapping[str, Any], unit: Unit, hold: int
    ) -> None:
        if unit not in ("sentence", "paragraph") or not isinstance(hold, int) or hold < 0:
            raise InputError('A stream goes `by` "sentence" or "paragraph"; `hold` is 0 or more.')
        for checker in checkers:
            checker.inputs("", named)
        self._checkers, self._named, self._unit = checkers, named, unit
        # Patterns hold back for themselves exactly what could still match.
        self._hold = hold if any(checker.has_model for checker in checkers) else 0
        self._limit = min(checker.decision.guard.max_chars for checker in checkers)
        # `_text` is some context and then all that is held. The other numbers are places in it.
        self._text = ""
        self._ends: list[int] = []
        self._released = self._checked = self._scanned = self._next_try = 0
        self._length = 0

    def add(self, chunk: str | None) -> None:
        if not isinstance(chunk, str | None):
            raise InputError(f"A stream's chunks must be text, not {type(chunk).__name__}.")
        if not chunk:
            return
        self._text += chunk
        self._length += len(chunk)
        if self._length <= self._limit and (solid := chunk.rstrip()):
            gaps = _GAP.finditer(self._text, self._scanned)
            self._ends += [gap.end() for gap in gaps if _ends_unit(self._text, gap, self._unit)]
            self._scanned = len(self._text) - len(chunk) + len(solid)

    @property
    def due(self) -> bool:
        ready = self._last_end > self._checked or self._overlong
        return self._length > self._limit or (ready and len(self._text) >= self._next_try)

    @property
    def _last_end(self) -> int:
        return self._ends[-1] if self._ends else 0

    @property
    def _overlong(self) -> bool:
        return len(self._text) - max(self._last_end, self._checked) >= _LONGEST_UNIT

    async def release(self, *, final: bool = False) -> str:
        """The text that may now be shown, which can be empty. Raises Blocked."""
        text, mid_sentence = self._text, self._overlong
        if self._released == len(text):
            return ""
        settled, matches = self._search(final) if self._length <= self._limit else (0, [])
        whole = final or mid_sentence or any(matches) or not matches
        end = len(text) if whole else self._last_end
        # What is still held is shown again, or the model could not take it back.
        held_from = max(self._released, self._checked - _LONGEST_UNIT)
        shown = text[min(self._context_start(), held_from) : end]
        checks = await together(
            checker.check(shown, self._named, Excerpt(self._length, matches[n] if matches else ()))
            for n, checker in enumerate(self._checkers)
        )
        require_allowed(combined(checks))
        self._checked = end
        if final:
            return self._take(end)
        if mid_sentence:
            return self._take(min(settled, end - max(self._hold, _HELD_MID_SENTENCE)))
        safe = min(settled, end - self._hold)
        return self._take(max((place for place in self._ends if place <= safe), default=0))

    def _search(self, final: bool) -> tuple[int, list[tuple[str, ...]]]:
        """Up to where no pattern can still begin, and each checker's patterns that are certain."""
        text, start = self._text, self._released
        settled, matches = len(text), []
        for checker in self._checkers:
            names = []
            for name, pattern in checker.patterns.items():
                undecided = len(text) + 1 if final else undecided_from(pattern, text, start)
                settled = min(settled, undecided)
                if (found := pattern.search(text, start)) and found.start() < undecided:
                    names.append(name)
            matches.append(tuple(names))
        return settled, matches

    def _context_start(self) -> int:
        """Context opens with a sentence where it can, and else with a word."""
        if self._length == len(self._text) and self._checked <= _CONTEXT:
            return 0
        earliest = max(self._checked - _CONTEXT, 0)
        gaps = list(_GAP.finditer(self._text, earliest, earliest + _CONTEXT // 2))
        sentences = [gap for gap in gaps if _ends_unit(self._text, gap, "sentence")]
        return (sentences or gaps)[0].end() if gaps else earliest

    def _take(self, end: int) -> str:
        end = max(end, self._released)
        taken = self._text[self._released : end]
        dropped = max(end - _CONTEXT, 0)
        self._text = self._text[dropped:]
        self._ends = [place - dropped for place in self._ends if place > end]
        self._released, self._checked = end - dropped, self._checked - dropped
        self._scanned = max(self._scanned - dropped, 0)
        # While a pattern holds much text, searching it ever more rarely keeps the cost linear.
        held = len(self._text) - self._released
        self._next_try = len(self._text) + held // 4 if held > _LONGEST_UNIT else 0
        return taken
