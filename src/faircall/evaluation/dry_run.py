"""What a job would cost. The pipeline runs as usual, up to each call of a model."""

import asyncio
from dataclasses import replace

import msgspec

from faircall.core.errors import DecisionError
from faircall.core.messages import Usage
from faircall.core.verdict import LEARNED, Failure
from faircall.evaluation.job import Job
from faircall.evaluation.runner import Settings, attempt, services_for
from faircall.pipeline.pipeline import Pipeline, chat_backend

_BYTES_A_TOKEN = 4
_NOT_SENT = "dry_run"


class Estimate(msgspec.Struct):
    """Tokens are guessed from length, and hidden reasoning is not included."""

    definition: str
    model: str
    count: int
    cached_count: int = 0
    local_count: int = 0
    """Trials that a cascade's classifier decides."""
    calls: int = 0
    second_calls: int = 0
    """The most that checks for follow-ups and of arguments can add. They are not in `cost`."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0


async def estimate(job: Job, settings: Settings, *, batch: bool = False) -> Estimate:
    decision, chat = job.decision, chat_backend(job.decision)
    found = Estimate(decision.name, decision.model.name, job.planned)
    if not (chat or decision.backend.remote):
        return found

    def count(request: object) -> None:
        found.calls += 1
        found.input_tokens += len(msgspec.json.encode(request)) // _BYTES_A_TOKEN
        raise DecisionError(_NOT_SENT, "")

    services = replace(services_for(job, settings), dry_run=count)
    pipeline = await asyncio.to_thread(Pipeline, decision, services)
    checks = (job.follow_ups and decision.follow_up is not False) or decision.follow_up
    for _, case, repeat in job.work():
        trial = await attempt(pipeline, case, repeat)
        if trial.verdict is not None:
            found.cached_count += trial.verdict.cached
            found.local_count += trial.verdict.decided_by == LEARNED
        # The error of a second decision has a message, which names it.
        elif trial.error == Failure(_NOT_SENT, "") and (checks or decision.argument_judge):
            found.second_calls += 1
    if found.calls:
        written = chat.prompt(decision).reply_tokens if chat else 0
        found.output_tokens = written * found.calls
        # Priced as one typical call, since prices rise for a single long prompt.
        usage = Usage(found.input_tokens // found.calls, written)
        each = chat.provider.price(usage, batch=batch) if chat else None
        found.cost = None if each is None else each * found.calls
    return found
