"""Run a job: decide each of its cases, and record each trial as it ends."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from faircall.backends.backend import Backend, Decider, Services
from faircall.core.case import Case
from faircall.core.errors import FATAL_KINDS, DecisionError, InputError, listing
from faircall.core.loop import together
from faircall.core.messages import Need
from faircall.core.verdict import Failure, Trial
from faircall.datasets.cases import columns_in
from faircall.evaluation.job import Job
from faircall.evaluation.run import Run, StoredTrials
from faircall.evaluation.totals import Totals
from faircall.pipeline.pipeline import Pipeline, chat_backend
from faircall.providers.budget import Budget
from faircall.store.replies import ReplyCache
from faircall.store.store import RunHeader, Store

Record = Callable[[int, Trial], None]
NOT_RUN = "not_run"
NOT_RUN_MESSAGE = "The run stopped before this case."


class Engine(Protocol):
    async def __call__(self, job: Job, services: Services, record: Record) -> None:
        """Call `record` exactly once for each position in `job.work()`, in any order."""


async def attempt(decider: Decider, case: Case, repeat: int) -> Trial:
    try:
        return Trial(case, await decider(case, repeat), repeat=repeat)
    except DecisionError as error:
        return failed(case, repeat, error)


def failed(case: Case, repeat: int, error: DecisionError) -> Trial:
    return Trial(case, error=Failure(error.kind, error.message, error.reply), repeat=repeat)


async def work_through(
    decider: Decider, work: Iterator[tuple[int, Case, int]], width: int, record: Record
) -> None:
    """Decide `width` cases at a time. After a fatal error, the rest are recorded as not run."""
    stopped: Failure | None = None

    async def worker() -> None:
        nonlocal stopped
        for position, case, repeat in work:
            if stopped:
                trial = Trial(case, error=stopped, repeat=repeat)
            else:
                trial = await attempt(decider, case, repeat)
            if trial.error and trial.error.kind in FATAL_KINDS:
                stopped = Failure(NOT_RUN, NOT_RUN_MESSAGE)
            record(position, trial)
            await asyncio.sleep(0)  # Cached and learned verdicts never yield, so Ctrl-C needs this.

    await together([worker() for _ in range(width)])


def width_for(backend: Backend, concurrency: int | None) -> int:
    """How many cases to decide at once."""
    return 1 if backend.concurrency == 1 else concurrency or backend.concurrency


async def in_process(job: Job, services: Services, record: Record) -> None:
    decider = await asyncio.to_thread(Pipeline, job.decision, services)
    width = min(job.planned, width_for(job.decision.backend, services.concurrency))
    await work_through(decider, job.work(), width, record)


@dataclass(frozen=True)
class Settings:
    """How to run. Without a store there is no history and no cache."""

    store: Store | None = None
    cache: bool = True
    """Whether to use cached replies. New ones are cached either way."""
    history: bool = True
    concurrency: int | None = None
    budget: Budget | None = None
    need: Need = "calls"
    engine: Engine = in_process
    on_trial: Callable[[Trial], None] | None = None

    def __post_init__(self) -> None:
        if self.concurrency is not None and not 1 <= self.concurrency <= 10_000:
            raise InputError("concurrency must be from 1 to 10,000.")


def services_for(job: Job, settings: Settings) -> Services:
    return Services(
        cache=settings.store.cache(read=settings.cache) if settings.store else None,
        budget=settings.budget,
        concurrency=settings.concurrency,
        need=settings.need,
        follow_ups=job.follow_ups,
        training=job.training_cases if job.scored else None,
    )


def new_header(job: Job) -> RunHeader:
    decision = job.decision
    return RunHeader(
        id=secrets.token_hex(4),
        name=decision.name,
        model=decision.model.name,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        document=decision.document,
        folder=str(decision.folder),
        path=str(decision.path) if decision.path else None,
        cases=RunHeader.named(job.files),
        columns=columns_in(job.source),
        planned=job.planned,
        repeat=job.repeat,
        notes=list(job.warnings),
    )


async def execute(job: Job, settings: Settings) -> Run:
    started = time.perf_counter()
    header, totals, services = new_header(job), Totals(job.decision), services_for(job, settings)
    history = settings.store if settings.history else None
    kept: dict[int, Trial] = {}
    number, on_trial = 0, settings.on_trial

    def record(position: int, trial: Trial) -> None:
        nonlocal number
        outcome = totals.add(trial)
        if history:
            # Saved with the first trial, so that a run that cannot start is not stored.
            number = number or history.save_header(header)
            history.add_trial(number, position, outcome, trial)
        else:
            kept[position] = trial
        if trial.error and not header.stopped and trial.error.kind in FATAL_KINDS:
            header.stopped = trial.error.message
        if on_trial:
            on_trial(trial)

    try:
        await settings.engine(job, services, record)
        if isinstance(cache := services.cache, ReplyCache) and (old := cache.outdated()):
            # The outdated replies have left the cache, so only they are paid for again.
            header.notes.append(
                f"{header.model} is no longer {listing(old)}, so its cached replies were dropped."
            )
            totals, on_trial, header.stopped = Totals(job.decision), None, None
            if settings.store:
                settings.store.database.flush()
            await settings.engine(job, services, record)
        header.finished = True
    finally:
        header.notes += services.all_notes()
        header.seconds = time.perf_counter() - started
        header.calls, header.cost = services.spend.calls, services.spend.cost
        header.headline = totals.headline(scored=header.finished and job.scored and bool(history))
        if history and number:
            history.save_header(header)
        elif settings.store:
            settings.store.database.flush()
    trials = StoredTrials(history, number) if history else [kept[n] for n in sorted(kept)]
    run = Run(header, job.decision, trials)
    run.totals = totals
    return run


async def execute_all(jobs: Sequence[Job], settings: Settings) -> list[Run]:
    """Run jobs at once, except those whose backends take one case at a time: they fill the CPU."""
    # Connect first, so that a missing key stops them all before any call is paid for.
    for job in jobs:
        if chat := chat_backend(job.decision):
            chat.connect(Services(concurrency=settings.concurrency))
    turn = asyncio.Lock()

    async def one(job: Job) -> Run:
        async with turn if job.decision.backend.concurrency == 1 else nullcontext():
            return await execute(job, settings)

    return await together([one(job) for job in jobs])
