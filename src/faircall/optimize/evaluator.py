"""Score candidates through the pipeline. Each call is made once, counted and kept in budget."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from faircall.backends.backend import Services
from faircall.core.case import Case, content_hash
from faircall.core.errors import DecisionError
from faircall.core.messages import Request
from faircall.core.verdict import Trial, Verdict
from faircall.evaluation.runner import NOT_RUN, width_for, work_through
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import Pipeline, chat_backend
from faircall.shapes.prompt import without_thinking

# These are the fault of one prompt on one case. Any other error is an outage.
_PROMPT_ERRORS = ("unreadable", "cut_short", "refusal", "too_long")


class MemoryCache(dict[str, Verdict]):
    """Implements Cache, for a search without a store."""

    def put(self, key: str, verdict: Verdict, model: str = "") -> None:
        self[key] = verdict


@dataclass
class CandidateEvaluator:
    services: Services
    on_call: Callable[[], None]
    used: int = 0
    """Verdicts and texts asked for, cached or not, so that a resumed search takes the same path."""
    highest_cost: float = 0.0
    """The highest mean cost of a verdict that any candidate has had."""
    _pipelines: dict[str, Pipeline] = field(default_factory=dict)
    _trials: dict[tuple[str, str], Trial] = field(default_factory=dict)
    _asked: set[tuple[str, str]] = field(default_factory=set)

    async def trials(self, decision: Decision, cases: Sequence[Case]) -> list[Trial]:
        """A trial for each case. Raises DecisionError in an outage, or at a limit."""
        # Thresholds change no request, so candidates that differ only in them share their calls.
        plain = decision.replace(thresholds=None) if decision.thresholds else decision
        if plain.hash not in self._pipelines:
            self._pipelines[plain.hash] = await asyncio.to_thread(Pipeline, plain, self.services)
        pipeline = self._pipelines[plain.hash].with_thresholds(decision.thresholds)
        missing = [case for case in cases if (decision.hash, case.id) not in self._trials]
        made: list[Trial] = []

        def record(_: int, trial: Trial) -> None:
            made.append(trial)
            if trial.verdict is not None or (trial.error and trial.error.kind in _PROMPT_ERRORS):
                self._trials[decision.hash, trial.case.id] = trial
                if (plain.hash, trial.case.id) not in self._asked:
                    self._asked.add((plain.hash, trial.case.id))
                    self.used += 1
                    self.on_call()

        width = min(len(missing), width_for(decision.backend, self.services.concurrency))
        work = ((position, case, 0) for position, case in enumerate(missing))
        await work_through(pipeline, work, width, record)
        for error in (trial.error for trial in made):
            if error and error.kind not in (*_PROMPT_ERRORS, NOT_RUN):
                raise DecisionError(error.kind, error.message)
        costs = [t.verdict.usage.cost or 0.0 for t in made if t.verdict is not None]
        self.highest_cost = max(self.highest_cost, sum(costs) / max(len(costs), 1))
        return [self._trials[decision.hash, case.id] for case in cases]

    async def text(self, writer: Decision, request: Request, variant: str = "") -> str:
        """What `writer`'s model writes; empty if it will not. Each `variant` is a fresh sample."""
        chat, cache = chat_backend(writer), self.services.cache
        assert chat is not None and cache is not None
        model = chat.metered(self.services)
        key = "text-" + content_hash((model.identity, request, variant))
        self.used += 1
        if (known := cache.get(key)) is not None:
            self.on_call()
            return known.reply
        try:
            reply = await model(request)
        except DecisionError as error:
            if error.kind in _PROMPT_ERRORS:
                return ""
            raise
        text = "" if reply.ending == "refusal" else without_thinking(reply.text)
        if reply.ending == "length" or request.need != "all":
            text = text[: max(map(text.rfind, ".!?")) + 1]  # Up to the last whole sentence.
        cache.put(key, Verdict(reply=text))
        self.on_call()
        return text
