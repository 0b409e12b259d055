"""Make a job's trials on a Ray cluster.

With a chat model, only the calls travel: the cache, the budget, the pacer and the retries stay
in the driver, so that there is one of each. Without one, whole chunks of cases are decided on
the workers. Either way the driver alone records results.
"""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from faircall.backends.backend import Decider, Services
from faircall.backends.registry import backend_named, chat_model
from faircall.core.case import Case
from faircall.core.definition import ModelSpec
from faircall.core.errors import DecisionError
from faircall.core.loop import together
from faircall.core.messages import Reply, Request
from faircall.core.verdict import Trial
from faircall.evaluation.job import Job
from faircall.evaluation.runner import Record, failed, width_for, work_through
from faircall.evaluation.workers import Workers, connect
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import Pipeline, cascade_backend, chat_backend
from faircall.providers import connections
from faircall.providers.connections import Response
from faircall.providers.errors import transient
from faircall.providers.model import Model, Wrapper
from faircall.providers.remote import RemoteModel

_LARGEST_CHUNK = 256
Chunk = list[tuple[int, Case, int]]


@dataclass
class OnRay:
    """Implements Engine. Jobs take turns, since each asks for the whole cluster."""

    address: str
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def __call__(self, job: Job, services: Services, record: Record) -> None:
        async with self._turn:
            ray = connect(self.address)
            chat = chat_backend(job.decision)
            embedded = chat is not None and not chat.remote
            async with Workers(ray, whole_machines=embedded) as workers:
                await workers.ready()
                if chat is None:
                    await _spread_cases(job, services, workers, ray, record)
                    return
                routed = replace(services, route=partial(_reached_through, workers))
                decider = await asyncio.to_thread(Pipeline, job.decision, routed)
                width = workers.count if embedded else width_for(chat, services.concurrency)
                await work_through(decider, job.work(), width, record)


def _reached_through(workers: Workers, model: RemoteModel) -> Model:
    if not backend_named(model.spec).remote:
        return _Embedded(model, workers)

    async def transport(*arguments: Any) -> Response:
        try:
            return await workers.run(_post, *arguments, attempts=1, alone=False)
        except DecisionError as error:
            if error.kind != "worker":
                raise
            # Sending again is up to the model, which counts it against the limits.
            raise transient("worker", "the Ray worker died", lost=True) from None

    return model.through(transport)


class _Embedded(Wrapper):
    def __init__(self, model: RemoteModel, workers: Workers) -> None:
        super().__init__(model)
        self._spec, self._workers = model.spec, workers

    async def __call__(self, request: Request) -> Reply:
        return await self._workers.run(_reply, self._spec, request)


async def _spread_cases(
    job: Job, services: Services, workers: Workers, ray: Any, record: Record
) -> None:
    plan = ray.put(await asyncio.to_thread(_pipeline_factory, job.decision, services))
    size = max(1, min(_LARGEST_CHUNK, job.planned // (8 * workers.count)))
    width = width_for(job.decision.backend, services.concurrency)
    work = job.work()
    chunks: Iterator[Chunk] = iter(lambda: list(islice(work, size)), [])
    stopped: DecisionError | None = None

    async def decide(chunk: Chunk) -> None:
        nonlocal stopped
        try:
            if stopped:
                raise DecisionError(stopped.kind, stopped.message)
            # In a list, the plan travels as a reference, and each worker fetches it once.
            found = await workers.run(_decide, [plan], chunk, width, attempts=2)
        except DecisionError as error:
            if error.kind == "worker" and len(chunk) > 1:
                # If one case kills its worker, the others should not share its fate.
                await decide(chunk[: len(chunk) // 2])
                await decide(chunk[len(chunk) // 2 :])
                return
            stopped = error if error.fatal else stopped
            found = [(position, failed(case, repeat, error)) for position, case, repeat in chunk]
        for position, trial in found:
            record(position, trial)

    async def feed() -> None:
        for chunk in chunks:
            await decide(chunk)
            await asyncio.sleep(0)

    await together([feed() for _ in range(workers.count)])


def _pipeline_factory(decision: Decision, services: Services) -> Callable[[], Decider]:
    """How a worker gets the pipeline, without the driver's case files."""
    Pipeline(decision, services)  # For its errors and notes.
    classifier, training = cascade_backend(decision) or decision.backend, services.training
    is_saved = classifier.file is not None and (decision.folder / classifier.file).is_file()
    if decision.backend.trainable and (training is None or is_saved):
        fitted = Pipeline(decision)
        return lambda: fitted
    # Held-out fits are made as they are needed, and what a function uses may not travel.
    if training is None or not classifier.trainable:
        return lambda: Pipeline(decision)
    cases = training()
    return lambda: Pipeline(decision, Services(training=lambda: cases))


# What follows runs on the workers.


async def _post(_: object, *arguments: Any) -> Response:
    response = await connections.post(*arguments)
    return response._replace(headers={k.lower(): v for k, v in response.headers.items()})


async def _reply(_: object, spec: ModelSpec, request: Request) -> Reply:
    return await chat_model(spec)(request)


async def _decide(
    state: dict[str, Decider], plan: list[Any], chunk: Chunk, width: int
) -> list[tuple[int, Trial]]:
    if "decider" not in state:
        state["decider"] = (await plan[0])()
    found: dict[int, Trial] = {}
    await work_through(state["decider"], iter(chunk), min(width, len(chunk)), found.__setitem__)
    return list(found.items())
