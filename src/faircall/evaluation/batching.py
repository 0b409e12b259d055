"""Make a job's trials through a batch API.

The pipeline runs over the cases in rounds. A request whose reply is in the store
gets it; any other goes into a batch, and its case waits for the next round. So a second call,
such as asking again after a broken reply, needs no code here, and no case is held in memory.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import msgspec

from faircall.backends.backend import Decider, Services
from faircall.core.case import content_hash
from faircall.core.errors import DecisionError
from faircall.core.messages import Reply, Request
from faircall.evaluation.batch_submitter import BatchSubmitter
from faircall.evaluation.job import Job
from faircall.evaluation.runner import NOT_RUN, NOT_RUN_MESSAGE, Record, attempt
from faircall.pipeline.pipeline import Pipeline, chat_backend
from faircall.providers.batches import BatchApi, batch_api, no_batches
from faircall.providers.budget import Budget, Spend
from faircall.providers.connections import Response
from faircall.providers.errors import ProviderError
from faircall.providers.model import Wrapper
from faircall.providers.remote import RemoteModel
from faircall.store.batches import BatchState
from faircall.store.store import Store

_ATTEMPTS = 3


class _Later(Exception):
    """The reply will come in a later round."""


@dataclass
class InBatches:
    """Implements Engine. `say` is told of each batch that is sent or waited for."""

    store: Store
    say: Callable[[str], None] = lambda _: None

    async def __call__(self, job: Job, services: Services, record: Record) -> None:
        if not chat_backend(job.decision):
            raise no_batches(job.decision.model.name)
        apis: dict[str, BatchApi] = {}
        budget = services.budget or Budget()
        shared = _BatchRun(budget)

        def route(model: RemoteModel) -> _Batched:
            return _Batched(apis.setdefault(model.identity, batch_api(model)), shared)

        # Replies are read again in each round, so the submitter counts them, once, as they come.
        unmetered = replace(services, route=route, budget=None, spend=Spend())
        decider = await asyncio.to_thread(Pipeline, job.decision, unmetered)
        cases = ", ".join(str(file.resolve()) for file in job.files) or "None"
        shared.state = BatchState(
            self.store, content_hash((job.decision.hash, sorted(apis), cases))
        )
        shared.submitter = BatchSubmitter(shared.state, apis, services.spend, budget, self.say)
        async with shared.state.locked(lambda: self.say("Waiting for another run of this job.")):
            shared.submitter.resume()
            try:
                await _rounds(job, decider, shared, record)
            finally:
                shared.submitter.abandon()
            shared.state.forget(replies=shared.stopped is None)


@dataclass
class _BatchRun:
    """What the models of one job share."""

    budget: Budget
    state: BatchState = field(init=False)
    submitter: BatchSubmitter = field(init=False)
    repeat: int = 0
    asked: Counter[bytes] = field(default_factory=Counter)
    """How often the present trial has made each request."""
    stopped: DecisionError | None = None
    reported: bool = False


async def _rounds(job: Job, decider: Decider, shared: _BatchRun, record: Record) -> None:
    done = bytearray(job.planned)
    while True:
        for position, case, repeat in job.work():
            if done[position]:
                continue
            await asyncio.sleep(0)
            shared.repeat = repeat
            shared.asked.clear()
            try:
                trial = await attempt(decider, case, repeat)
            except _Later:
                continue
            record(position, trial)
            done[position] = True
        if all(done):
            return
        if shared.stopped is None:
            try:
                await shared.submitter.deliver()
            except DecisionError as error:
                shared.stopped = error


class _Batched(Wrapper):
    """Implements Model from the batch state. Raises _Later for a reply that is not there yet."""

    def __init__(self, api: BatchApi, shared: _BatchRun) -> None:
        super().__init__(api.model)
        self._api, self._shared = api, shared

    async def __call__(self, request: Request) -> Reply:
        shared, model = self._shared, self._api.model
        while True:
            body = model.body(request)
            # The same request made twice wants two samples.
            shared.asked[named := msgspec.json.encode((model.identity, body))] += 1
            sample = f"{shared.state.job} {shared.repeat} {shared.asked[named]}".encode()
            key = blake2b(named + sample, digest_size=16).hexdigest()
            sent = shared.state.request(key)
            if sent and sent.status is not None:
                try:
                    return model.read(request, Response(sent.status, {}, sent.body, 0), batch=True)
                except ProviderError as error:
                    if model.adapted(request, body, error):
                        continue
                    if error.fatal:
                        shared.stopped, shared.reported = model.explained(error), True
                    if not error.retry or sent.attempts >= _ATTEMPTS:
                        raise model.explained(error) from None
            if shared.stopped is None and (sent is None or sent.status is not None):
                await self._queue(request, key, body, sent.attempts + 1 if sent else 1)
            if shared.stopped is None:
                raise _Later
            if shared.reported:
                raise DecisionError(NOT_RUN, NOT_RUN_MESSAGE)
            shared.reported = True
            raise shared.stopped

    async def _queue(self, request: Request, key: str, body: dict[str, Any], attempt: int) -> None:
        shared, model = self._shared, self._api.model
        ceiling = shared.budget.ceiling(model.ceiling(request, batch=True))
        try:
            await shared.submitter.add(self._api, model.path(request), key, body, attempt, ceiling)
        except DecisionError as error:
            shared.stopped = error
