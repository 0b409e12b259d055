"""Deciders that add a step to another: thresholds, patterns, follow-ups and graded arguments."""

import re
import time
from dataclasses import dataclass

from msgspec.structs import replace

from faircall.backends.backend import Decider
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import DecisionError
from faircall.core.messages import Message, Usage
from faircall.core.verdict import Verdict
from faircall.shapes.asking import transcript
from faircall.shapes.probabilities import apply_thresholds


@dataclass
class Thresholded:
    definition: Definition
    inner: Decider

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        return apply_thresholds(self.definition, await self.inner(case, repeat))


class Patterned:
    """Raises the flags whose pattern occurs in an input. `inner` decides the others, if any."""

    def __init__(self, definition: Definition, inner: Decider | None) -> None:
        self._patterns = {name: re.compile(text) for name, text in definition.patterns.items()}
        self._inner = inner

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        started = time.perf_counter()
        found = {
            name
            for name, pattern in self._patterns.items()
            if any(pattern.search(text) for text in case.inputs.values())
        }
        verdict = Verdict(usage=Usage(cost=0.0), latency=time.perf_counter() - started)
        if self._inner:
            verdict = await self._inner(case, repeat)
        labels = found | (set(verdict.labels) - set(self._patterns))
        return replace(verdict, labels=tuple(sorted(labels)))


@dataclass
class FollowUps:
    """Tells a question from an answer, where a reply has no call and the case cares which."""

    inner: Decider
    reader: Decider
    always: bool

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        verdict = await self.inner(case, repeat)
        if verdict.labels or not (self.always or case.expected):
            return verdict
        second = await _second(self.reader, case, {"reply": verdict.reply}, "follow-up check")
        return _joined(replace(verdict, labels=second.labels), second)


@dataclass
class GradedArguments:
    inner: Decider
    judge: Decider

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        verdict = await self.inner(case, repeat)
        if not verdict.tool_calls:
            return verdict
        grades = []
        for call in verdict.tool_calls:
            made = {"call": transcript([Message("assistant", tool_calls=(call,))])}
            grades.append(await _second(self.judge, case, made, "argument judge"))
            verdict = _joined(verdict, grades[-1])
        worst = min(grades, key=lambda grade: grade.score or 0)
        return replace(verdict, argument_score=worst.score, argument_reason=worst.reason)


async def _second(decider: Decider, case: Case, more: dict[str, str], name: str) -> Verdict:
    try:
        return await decider(Case(inputs={"input": case.text, **more}, context=case.context))
    except DecisionError as error:
        raise DecisionError(error.kind, f"In the {name}: {error.message}", error.reply) from None


def _joined(verdict: Verdict, second: Verdict) -> Verdict:
    """Latency and tokens stay those of the call under test."""
    return replace(verdict, cached=verdict.cached and second.cached)
