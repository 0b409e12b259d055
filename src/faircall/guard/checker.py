"""One definition as a guard: it runs the pipeline against a deadline, and never raises."""

import copy
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from msgspec.structs import replace

from faircall.backends.backend import Services
from faircall.core.case import Case
from faircall.core.errors import (
    TEXT_KINDS,
    CausedByText,
    DecisionError,
    InputError,
    listing,
    located,
)
from faircall.core.messages import Usage
from faircall.core.verdict import Failure, Verdict
from faircall.guard.check import Check
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import Pipeline
from faircall.providers.budget import current_calls

Observer = Callable[[Decision, Case | None, Check], object]
"""Told of each definition's result. A text refused for its length has no case."""

# A caller is waiting, so no check queues behind the window that paces an evaluation.
_AT_ONCE = 4096


class Checker:
    def __init__(self, decision: Decision) -> None:
        self.decision, self.name = decision, decision.name
        self._observers: tuple[Observer, ...] = ()
        with located(decision.path or decision.name):
            decision.shape.policy()
        self.pipeline = Pipeline(decision, Services(concurrency=_AT_ONCE, need="calls", warm=True))

    def copied(self, name: str, observer: Observer | None) -> Self:
        """A copy that shares the loaded model, goes by `name`, and tells `observer` too."""
        twin = copy.copy(self)
        twin.name = name
        twin._observers += (observer,) if observer else ()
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

    async def check(self, text: str | None, named: Mapping[str, Any]) -> Check:
        started, decision = time.perf_counter(), self.decision
        inputs = self.inputs(text, named)
        case, calls = None, list[Usage]()
        outer = current_calls.set(calls)
        try:
            # The inputs first, as parsing and hashing a huge text would take time of its own.
            self.pipeline.check_length(sum(len(inputs.get(x) or "") for x in decision.inputs))
            self.pipeline.check_length((made := decision.case(None, **inputs)).length)
            case = made
            check = self._judged(await self.pipeline(case, timeout=decision.guard.timeout))
        except DecisionError as error:
            check = self._failed(error)
        except Exception as error:
            if case is None:
                raise  # The arguments are wrong.
            check = self._failed(DecisionError("internal", f"{type(error).__name__}: {error}"))
        finally:
            current_calls.reset(outer)
        usage = Usage.total(calls) if calls else check.usage
        check = replace(check, latency=time.perf_counter() - started, usage=usage)
        for observer in self._observers:
            observer(decision, case, check)
        return check

    def _judged(self, verdict: Verdict) -> Check:
        triggered = self.pipeline.triggered(verdict)
        return Check(
            allowed=not triggered,
            status="fail" if triggered else "pass",
            triggered=triggered,
            message=self.decision.guard.message if triggered else None,
            reason=verdict.reason,
            usage=verdict.usage,
            verdicts={self.name: verdict},
        )

    def _failed(self, error: DecisionError) -> Check:
        guard = self.decision.guard
        # Anyone can make a text too long, refused, or slow for a pattern: none fails open.
        chosen = error.kind in TEXT_KINDS or isinstance(error, CausedByText)
        allowed = guard.on_error == "allow" and not chosen
        message, failure = None if allowed else guard.message, Failure(error.kind, error.message)
        return Check(allowed=allowed, status="error", message=message, error=failure)
