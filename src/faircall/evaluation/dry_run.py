"""What a job would cost, without calling a model."""

import asyncio
from collections.abc import Collection

import msgspec

from faircall.backends.chat import ChatDecider
from faircall.core.messages import Usage
from faircall.evaluation.job import Job
from faircall.evaluation.runner import Settings, attempt, services_for
from faircall.pipeline.pipeline import has_cascade, is_chat, open_decider
from faircall.providers.prices import price
from faircall.providers.registry import describe_model

_BYTES_A_TOKEN = 4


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


async def decided_locally(job: Job) -> set[str]:
    """The ids of the cases that a cascade would keep from its chat model. Runs the classifier."""
    if not (has_cascade(job.decision) and is_chat(job.decision)):
        return set()

    async def no_verdict(**_: str) -> None:
        """Stands in for the chat model, so that any verdict is the classifier's."""

    alone = job.decision.replace(model=no_verdict)
    decider = await asyncio.to_thread(open_decider, alone, services_for(job, Settings()))
    return {c.id for c in job.cases() if (await attempt(decider, c, 0)).verdict is not None}


def estimate(
    job: Job, settings: Settings, *, batch: bool = False, local: Collection[str] = ()
) -> Estimate:
    """The cases whose ids are in `local` take no call."""
    decision = job.decision
    found = Estimate(decision.name, decision.model.name, job.planned)
    if not is_chat(decision):
        return found
    cache = settings.store if settings.cache else None
    need = "all" if decision.model.provider != "local" else settings.need
    decider = ChatDecider(decision, describe_model(decision.model), need=need)
    written = 100 if decision.shape == "tools" else 8 + 40 * decision.reason
    written += 6 * len(decision.labels) * (decision.shape == "flags")
    for _, case, repeat in job.work():
        if case.id in local:
            found.local_count += 1
            continue
        request = decider.request(case)
        if cache and cache.get(decider.key(request, repeat)) is not None:
            found.cached_count += 1
            continue
        found.calls += 1
        found.input_tokens += len(msgspec.json.encode(request)) // _BYTES_A_TOKEN
        found.output_tokens += written
    checks = (job.follow_ups and decision.follow_up is not False) or decision.follow_up
    found.second_calls = found.calls * bool(checks or decision.argument_judge)
    if found.calls:
        # Priced as one typical call, since prices rise for a single long prompt.
        each = price(decision.model, Usage(found.input_tokens // found.calls, written), batch=batch)
        found.cost = None if each is None else each * found.calls
    return found
