"""Decide a text that is too long for its backend, in overlapping windows."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from faircall.core.case import WHOLE, Case
from faircall.core.errors import DecisionError
from faircall.core.messages import Usage
from faircall.core.verdict import LEARNED, MODEL, Verdict
from faircall.shapes.shape import Shape

_NARROWEST = 400


async def in_windows(
    shape: Shape, case: Case, width: int, decide: Callable[[Case], Awaitable[Verdict]]
) -> Verdict:
    """Give `decide` at most `width` characters of the longest input at once, and about half as
    many each time that it answers `too_long`. Any window can block; else any error is raised."""
    name = max(case.inputs, key=lambda name: len(case.inputs[name]))
    text = case.inputs[name]
    if len(text) <= width:
        try:
            return await decide(case)
        except DecisionError as error:
            if error.kind != "too_long" or len(text) <= 2 * _NARROWEST:
                raise
        width = len(text) * 9 // 16
    if width < _NARROWEST:
        raise DecisionError("too_long", "The other inputs and turns leave the text no room.")
    overlap, whole = width // 8, {WHOLE: case.metadata.get(WHOLE, case)}
    windows = [
        replace(case, inputs=case.inputs | {name: text[start : start + width]}, metadata=whole)
        for start in range(0, len(text) - overlap, width - overlap)
    ]
    results = await asyncio.gather(
        *(in_windows(shape, window, width, decide) for window in windows), return_exceptions=True
    )
    verdicts = [result for result in results if isinstance(result, Verdict)]
    blocked = any(shape.triggered(verdict.answer) for verdict in verdicts)
    errors = [result for result in results if isinstance(result, BaseException)]
    # `too_long` goes before other errors of the model, as it alone never fails open.
    for problem in sorted(errors, key=lambda e: getattr(e, "kind", "too_long") != "too_long"):
        if not (blocked and isinstance(problem, DecisionError)):
            raise problem
    stages = {verdict.decided_by for verdict in verdicts}
    return replace(
        shape.merged(verdicts),
        usage=Usage.total([verdict.usage for verdict in verdicts]),
        latency=max(verdict.latency for verdict in verdicts),
        cached=all(verdict.cached for verdict in verdicts),
        decided_by=MODEL if stages == {LEARNED, MODEL} else stages.pop(),
    )
