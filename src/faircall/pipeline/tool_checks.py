"""Second decisions on an observed reply: is it a follow-up question, and are its arguments good."""

from dataclasses import dataclass

from msgspec.structs import replace

from faircall.backends.backend import Decider
from faircall.core.case import Case
from faircall.core.errors import DecisionError
from faircall.core.messages import Message
from faircall.core.verdict import Verdict
from faircall.shapes.prompt import transcript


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
