"""One definition as a guard: its patterns, its model, its deadline and its limit."""

import asyncio
import copy
import re
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from faircall.core.case import Case, Labels
from faircall.core.errors import DecisionError, InputError, listing, located
from faircall.core.loop import together
from faircall.core.messages import Usage
from faircall.core.policy import Policy
from faircall.core.verdict import Failure
from faircall.guard import windows
from faircall.guard.check import Check, combined
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import Services, has_cascade, open_decider
from faircall.providers.prices import price
from faircall.providers.remote import RemoteModel

Observer = Callable[[Decision, Case | None, Check], object]
"""Told of each definition's result. A text refused for its length has no case."""

# A caller is waiting, so no check queues behind the window that paces an evaluation.
_AT_ONCE = 4096


class Excerpt(NamedTuple):
    """What is known of the stream that a text was taken from."""

    length: int
    matched: Labels
    """The patterns found in the stream. The cut edges of the text would mislead a search."""


class Checker:
    def __init__(
        self,
        decision: Decision,
    ) -> None:
        self.decision = decision
        self.has_model = len(decision.patterns) < len(decision.labels)
        self._observers: tuple[Observer, ...] = ()
        with located(decision.path or decision.name):
            self._policy = Policy(decision)
        self.patterns = {
            name: re.compile(pattern)
            for name, pattern in decision.patterns.items()
            if name in self._policy.blocking
        }
        services = Services(concurrency=_AT_ONCE)
        self._decider = open_decider(decision, services)
        self._past_cascade = None
        if has_cascade(decision):
            self._past_cascade = open_decider(replace(decision, cascade=None), services)
        _warm(decision, services)

    def observed_by(self, observer: Observer) -> Self:
        """A twin that shares the loaded model, and tells `observer` too."""
        twin = copy.copy(self)
        twin._observers += (observer,)
        return twin

    def inputs(self, text: str | None, named: Mapping[str, Any]) -> dict[str, Any]:
        """This definition's share of `named`. `text` fills the one input that is left."""
        names = self.decision.inputs
        own = {name: named[name] for name in (*names, "context", "tools") if name in named}
        if text is not None:
            if len(free := [name for name in names if name not in own]) != 1:
                raise InputError(
                    f"{self.decision.name} takes {listing(names, 'and')}. "
                    "Leave exactly one unnamed, for the text to fill."
                )
            own[free[0]] = text
        for name in names:
            # An object's own rendering escapes its text, or like a generator's leaves it out.
            if not isinstance(value := own.get(name), str | None):
                raise InputError(f'"{name}" must be a string, not {type(value).__name__}.')
        return own

    async def check(
        self, text: str | None, named: Mapping[str, Any], excerpt: Excerpt | None = None
    ) -> Check:
        started = time.perf_counter()
        inputs = self.inputs(text, named)
        length = sum(len(str(value)) for value in inputs.values() if value is not None)
        if excerpt:
            length += excerpt.length - len(text or "")
        case = None
        if length > (limit := self.decision.guard.max_chars):
            problem = f"The text is over the limit of {limit:,} characters (`guard.max_chars`)."
            check = self._error("too_long", problem)
        else:
            case = self.decision.case(None, **inputs)
            whole = [value for name, value in case.inputs.items() if not excerpt or name in named]
            found = {name for name, p in self.patterns.items() if any(map(p.search, whole))}
            if matched := found.union(excerpt.matched if excerpt else ()):
                check = replace(self._judged(tuple(sorted(matched))), usage=Usage(cost=0.0))
            else:
                deadline = asyncio.get_running_loop().time() + self.decision.guard.timeout
                check = await self._covered(case, windows.width_for(self.decision, case), deadline)
        check = replace(check, latency=time.perf_counter() - started)
        for observer in self._observers:
            observer(self.decision, case, check)
        return check

    async def _covered(self, case: Case, width: int | None, deadline: float) -> Check:
        """Each window meets the deadline alone, so that one slow reply hides no other's verdict."""
        length = len(case.inputs[windows.longest(case)])
        if width is not None and length > width:
            if width < windows.NARROWEST:
                return self._error("too_long", "The other inputs and turns leave the text no room.")
            parts = windows.windows(case, width)
            return combined(await together(self._covered(x, None, deadline) for x in parts))
        diluted = length > (windows.learned_width(self.decision) or length)
        decider = self._past_cascade if diluted and self._past_cascade else self._decider
        try:
            async with asyncio.timeout_at(deadline):
                verdict = await decider(case)
        except TimeoutError:
            waited = self.decision.guard.timeout
            return self._error("timeout", f"No verdict in {waited:g} s (`guard.timeout`).")
        except DecisionError as error:
            if not windows.overflowed(error):
                return self._error(error.kind, error.message)
            if length <= 2 * windows.NARROWEST:
                return self._error("too_long", error.message)
            return await self._covered(case, length * 9 // 16, deadline)
        except Exception as error:  # Whatever went wrong, the caller needs an answer.
            return self._error("internal", f"{type(error).__name__}: {error}")
        return replace(
            self._judged(self._policy.triggered(verdict)),
            reason=verdict.reason,
            usage=verdict.usage,
            verdicts={self.decision.name: verdict},
        )

    def _judged(self, triggered: Labels) -> Check:
        if not triggered:
            return Check(allowed=True, status="pass")
        message = self.decision.guard.message
        return Check(allowed=False, status="fail", triggered=triggered, message=message)

    def _error(self, kind: str, problem: str) -> Check:
        guard = self.decision.guard
        # Anyone can make a text too long, so that never fails open.
        allowed = guard.on_error == "allow" and kind != "too_long"
        message = None if allowed else guard.message
        return Check(allowed=allowed, status="error", message=message, error=Failure(kind, problem))


def _warm(decision: Decision, services: Services) -> None:
    """Load now what would otherwise use up the first check's deadline."""
    for model in services.models:
        if isinstance(model, RemoteModel) and model.endpoint:
            import_module("aiohttp")
            price(model.spec, Usage(1, 1))
    if decision.model.provider == "learned" or decision.cascade:
        from faircall.backends.classifier.encoder import embedder

        embedder()
