"""Run the input guards over a conversation, and leave out the exchanges that they block.

The request alone decides what goes upstream. What is remembered saves checks, and tells the
model's own replies from turns that a client wrote in its name.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faircall.core.errors import TEXT_KINDS
from faircall.core.loop import together
from faircall.guard import Check, Guard
from faircall.guard.check import combined
from faircall.server.guards import Outcomes, digest
from faircall.server.replies import HttpError
from faircall.server.texts import message_texts, messages_of, readings, request_texts, unchecked
from faircall.server.turns import CONTEXT_CHARS, Turn, exchanges, fitted, recent, size_of

_MOST_NEW_TEXTS = 2048
_AT_ONCE = 64


class RequestBlocked(Exception):
    """`place` names the turn or the field that `check` did not allow."""

    def __init__(self, check: Check, place: dict[str, Any]) -> None:
        self.check, self.place = check, place


class _Text(NamedTuple):
    """A text to check, with its place in the request and the turns before it."""

    text: str
    place: dict[str, Any]
    context: Sequence[Turn] = ()

    @property
    def key(self) -> bytes:
        return digest(self.text, [turn.digest for turn in self.context])

    @property
    def history_key(self) -> bytes:
        """Stays the same when an application drops its oldest turns or changes its prompt."""
        asked = [turn.digest for turn in self.context if turn.role == "user"]
        return digest("history", self.text, asked[-1:])


@dataclass
class _Allowance:
    """The checks that one request may make."""

    left: int = _MOST_NEW_TEXTS
    at_once: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))


class InputGuard:
    """`messages` are those of the output guards, which may come back as the assistant's turns."""

    def __init__(self, guard: Guard, trusted: Collection[str], messages: Iterable[str]) -> None:
        guard.require_one_input()
        self._guard, self._trusted = guard, trusted
        self._max_chars = min(each.guard.max_chars for each in guard.decisions)
        self._refusals = {each.guard.message.strip() for each in guard.decisions}
        self._messages = self._refusals | {message.strip() for message in messages}
        self._outcomes = Outcomes()

    def remember_reply(self, message: dict[str, Any]) -> None:
        """Let what a client was sent pass when it comes back as the assistant's turn."""
        with suppress(HttpError):  # What cannot be checked is refused when it comes back, too.
            for text in message_texts(message):
                self._outcomes.put(_reply_key(text), passed=True)

    async def left_out(self, body: dict[str, Any]) -> list[int]:
        """The indexes of the messages that must not go upstream. Raises RequestBlocked."""
        turns = [Turn.read(*each, self._trusted) for each in enumerate(messages_of(body))]
        system = [turn for turn in turns if turn.role == "system" and turn.texts]
        texts = [_Text(text, {"field": key}) for key, text in request_texts(body, self._trusted)]
        allowance = _Allowance()
        if block := await self._block([*texts, *self._extend([], system, [])], allowance):
            raise block
        kept = set(await self._kept(exchanges(turns), system, allowance))
        return [turn.index for turn in turns if turn.role != "system" and turn not in kept]

    async def _kept(
        self, waiting: list[list[Turn]], system: list[Turn], allowance: _Allowance
    ) -> list[Turn]:
        """The turns of the exchanges that pass, each judged after those kept before it.

        Several are checked at once, in the hope that all pass. Those after one that fails are
        checked again without it.
        """
        kept: list[Turn] = []
        at, width = 0, _AT_ONCE // 4
        while at < len(waiting):
            planned: list[tuple[int, int, list[_Text]]] = []
            while at < len(waiting) and len(planned) < width:
                start, exchange, at = len(kept), waiting[at], at + 1
                texts = self._extend(kept, exchange, system)
                if at < len(waiting):
                    known = [self._outcome_as_history(text) for text in texts]
                    if False in known or (None in known and self._was_refused(exchange)):
                        del kept[start:]
                        continue
                    texts = [text for text, passed in zip(texts, known, strict=True) if not passed]
                if texts:
                    planned.append((start, at, texts))
            blocks = await together(self._block(texts, allowance) for *_, texts in planned)
            width = min(2 * width, _AT_ONCE)
            for (start, after, _), block in zip(planned, blocks, strict=True):
                # An outage must not quietly take a harmless exchange from the model.
                if block and (after == len(waiting) or not _is_lasting(block.check)):
                    raise block
                if block:
                    del kept[start:]
                    at, width = after, 1
                    break
        return kept

    def _extend(self, kept: list[Turn], turns: list[Turn], system: list[Turn]) -> list[_Text]:
        """Add `turns` to `kept`, and give the texts to check for that.

        A user's words have as context the recent turns, and the system prompt unless it is trusted.
        """
        found = []
        for turn in turns:
            place = {"turn": turn.index, "role": turn.role}
            texts = [text for text in turn.texts if not self._is_own(turn, text)]
            if turn.role == "user" and texts and any(turn.parts):
                earlier = recent(kept) | {each for each in system[:1] if each.index < turn.index}
                found.append(_Text(texts.pop(0), place, sorted(earlier, key=lambda t: t.index)))
            merged = turn.follow(kept[-1] if kept else None, self._max_chars)
            texts += [text for each in merged for text in readings(each)]
            found += [_Text(text, place) for text in dict.fromkeys(texts)]
            kept.append(turn)
        return found

    def _is_own(self, turn: Turn, text: str) -> bool:
        """Whether the model or a guard wrote this text of an assistant's turn."""
        if turn.role != "assistant":
            return False
        return text.strip() in self._messages or bool(self._outcomes.get(_reply_key(text)))

    def _was_refused(self, exchange: list[Turn]) -> bool:
        replies = ("".join(turn.parts).strip() for turn in exchange if turn.role == "assistant")
        return not self._refusals.isdisjoint(filter(None, replies))

    def _outcome_as_history(self, text: _Text) -> bool | None:
        passed = self._outcomes.get(text.key)
        return self._outcomes.get(text.history_key) if passed is None else passed

    async def _block(self, texts: list[_Text], allowance: _Allowance) -> RequestBlocked | None:
        new = [text for text in texts if not self._outcomes.get(text.key)]
        checks = await together(self._check(text, allowance) for text in new)
        if (worst := combined(checks)).allowed:
            return None
        at = [(check.allowed, check.status) for check in checks].index((False, worst.status))
        return RequestBlocked(worst, new[at].place)

    async def _check(self, text: _Text, allowance: _Allowance) -> Check:
        async with allowance.at_once:
            if allowance.left == 0:
                raise unchecked(f"over {_MOST_NEW_TEXTS} new texts at once", "Send fewer turns.")
            allowance.left -= 1
            check = await self._judged(text)
        if check.status == "pass":
            self._outcomes.put(text.key, passed=True)
            self._outcomes.put(text.history_key, passed=True)
        elif not check.allowed and _is_lasting(check):
            self._outcomes.put(text.key, passed=False)
        return check

    async def _judged(self, text: _Text) -> Check:
        """Context gives way to the text: it never makes a turn too long to check."""
        room = min(CONTEXT_CHARS, self._max_chars - len(text.text))
        while context := fitted([turn.as_context for turn in text.context], room):
            check = await self._guard.acheck(text.text, context=context)
            if check.status != "error" or not check.error or check.error.kind != "too_long":
                return check
            room = size_of(context) // 3
        return await self._guard.acheck(text.text)


def _reply_key(text: str) -> bytes:
    """Clients trim a reply, and write its calls' JSON again with spaces of their own."""
    return digest("reply", text.strip().replace(", ", ",").replace(": ", ":"))


def _is_lasting(check: Check) -> bool:
    """Whether a check that did not allow its text would say the same again."""
    return check.status == "fail" or bool(check.error and check.error.kind in TEXT_KINDS)
