"""The one pipeline. `decide`, `eval`, `improve`, `mine`, dry runs, guards and the server call it.

case → terms and patterns → windows → cascade → backend → thresholds → verdict or error
"""

import asyncio
import copy
import dataclasses
import time
from functools import partial
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from faircall.backends.backend import Backend, Decider, Services
from faircall.backends.chat import ChatBackend
from faircall.backends.registry import backend_for
from faircall.core.case import Case, Labels
from faircall.core.definition import Definition, ModelSpec
from faircall.core.errors import DecisionError
from faircall.core.messages import Usage
from faircall.core.verdict import LEARNED, MODEL, Verdict
from faircall.definitions.loading import default_follow_up
from faircall.pipeline.tool_checks import FollowUps, GradedArguments
from faircall.pipeline.windows import in_windows

if TYPE_CHECKING:
    from faircall.backends.classifier.backend import ClassifierBackend
    from faircall.pipeline.patterns import Patterns


class Pipeline:
    """Making one may block, to load or fit a model. It raises InputError for a bad set-up."""

    def __init__(self, definition: Definition, services: Services | None = None) -> None:
        services = services or Services()
        self.definition, self._shape = definition, definition.shape
        self._thresholds = definition.thresholds
        self.patterns: Patterns | None = None
        if self._shape.patterns:
            from faircall.pipeline import patterns

            self.patterns = patterns.Patterns(self._shape.patterns, definition.guard.timeout)
        # A judge or a tool test that is no guard takes a text of any length.
        unlimited = self._shape.prompt.observed and "guard" not in definition.document
        self._is_guard = bool(self._shape.blocking) and not unlimited
        if self._shape.needs_model:
            self._backend = backend_for(definition)
            self._decide = _opened(self._backend, definition, services)
            first = cascade_backend(definition)
            self._first_stage = first.open_cascade(definition, services) if first else None

    def with_thresholds(self, thresholds: dict[str, float]) -> Self:
        """The same pipeline, sharing its loaded models, with other thresholds."""
        twin = copy.copy(self)
        twin._thresholds = thresholds
        return twin

    async def __call__(self, case: Case, repeat: int = 0, timeout: float | None = None) -> Verdict:
        """Decide one case, within `timeout` seconds if given. Raises DecisionError."""
        shape, started = self._shape, time.perf_counter()
        deadline = timeout and asyncio.get_running_loop().time() + timeout
        if self._is_guard:
            self.check_length(case.length)
        matched = await self.patterns.found(case.inputs.values()) if self.patterns else ()
        if not shape.needs_model or (matched and shape.triggered(matched)):
            latency = time.perf_counter() - started
            return Verdict(labels=matched, usage=Usage(cost=0.0), latency=latency)
        width = self._backend.input_limit(self.definition, case) if shape.blocking else None
        decide = partial(partial(self._by_deadline, deadline) if deadline else self._window, repeat)
        verdict = await (decide(case) if width is None else in_windows(shape, case, width, decide))
        if not self.patterns:
            return verdict
        labels = {*verdict.labels} - {*shape.patterns} | {*matched}
        return replace(verdict, labels=tuple(sorted(labels)))

    def check_length(self, length: int) -> None:
        if length > (limit := self.definition.guard.max_chars):
            message = f"The text is over the limit of {limit:,} characters (`guard.max_chars`)."
            raise DecisionError("too_long", message)

    def triggered(self, verdict: Verdict) -> Labels:
        """The policy: what blocks in a verdict. A score goes by its definition's name."""
        labels = self._shape.triggered(verdict.answer)
        return (self.definition.name,) if labels and verdict.score is not None else labels

    async def _by_deadline(self, deadline: float, repeat: int, case: Case) -> Verdict:
        """Each window meets the deadline alone, so that one slow reply hides no other's verdict."""
        try:
            async with asyncio.timeout_at(deadline):
                return await self._window(repeat, case)
        except TimeoutError:
            waited = self.definition.guard.timeout
            message = f"No verdict in {waited:g} s (`guard.timeout`)."
            raise DecisionError("timeout", message) from None

    async def _window(self, repeat: int, case: Case) -> Verdict:
        first = None
        if self._first_stage:
            # On the loop, the classifier would hold up the replies that other cases wait for.
            first, trusted = await asyncio.to_thread(self._first_stage, case)
            if trusted:
                return replace(first, decided_by=LEARNED)
        # If the model fails, that is an error: an unsure verdict never stands in for it.
        verdict = self._shape.thresholded(await self._decide(case, repeat), self._thresholds)
        if first is None:
            return verdict
        latency = 0.0 if verdict.timed is None else first.latency + verdict.latency
        return replace(verdict, decided_by=MODEL, latency=latency)


def _opened(backend: Backend, definition: Definition, services: Services) -> Decider:
    """The backend, with the second decisions that read a chat model's reply and its calls."""
    if not isinstance(backend, ChatBackend):
        return backend.open(definition, services)
    reader, judge, need = definition.follow_up, definition.argument_judge, services.need
    if reader is None and services.follow_ups:
        reader = default_follow_up(definition)
    if reader and need != "all":
        need = "gist"
    elif judge and need == "outcome":
        need = "calls"
    decider = backend.open(definition, dataclasses.replace(services, need=need))
    seconds = dataclasses.replace(services, training=None, follow_ups=False)
    if isinstance(reader, Definition):
        decider = FollowUps(decider, Pipeline(reader, seconds), definition.follow_up is not None)
    return GradedArguments(decider, Pipeline(judge, seconds)) if judge else decider


def chat_backend(definition: Definition) -> ChatBackend | None:
    """The backend, if deciding sends a prompt to a chat model."""
    backend = backend_for(definition)
    return backend if isinstance(backend, ChatBackend) and definition.shape.needs_model else None


def cascade_backend(definition: Definition) -> "ClassifierBackend | None":
    """The classifier that stands before the model, if there is one."""
    if definition.cascade is None or backend_for(definition).trainable:
        return None
    from faircall.backends.classifier.backend import ClassifierBackend

    named = definition.cascade.file or definition.cascade.encoder or ""
    return ClassifierBackend(ModelSpec(name=f"learned/{named}"), definition.cascade)
