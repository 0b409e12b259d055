"""The Backend protocol, and the services that a backend is opened with."""

import asyncio
import inspect
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Protocol, runtime_checkable

from msgspec.structs import replace

from faircall.core.case import Case, content_hash
from faircall.core.definition import Definition
from faircall.core.errors import DecisionError, InputError
from faircall.core.messages import Need
from faircall.core.verdict import Verdict
from faircall.providers.budget import Budget, Claim, Spend
from faircall.providers.model import Model

_MOST_THREADS = 256


class Decider(Protocol):
    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        """Decide one case, or raise DecisionError. Each `repeat` is a fresh sample."""


class Cache(Protocol):
    """Holds only verdicts, so that a re-run tries the errors again."""

    def get(self, key: str) -> Verdict | None: ...

    def put(self, key: str, verdict: Verdict, model: str = "") -> None:
        """A new `verdict.model_version` expires the other verdicts of the same `model`."""


@dataclass
class Services:
    """What the caller of a pipeline gives its backends, and what they report back."""

    cache: Cache | None = None
    budget: Budget | None = None
    concurrency: int | None = None
    need: Need = "all"
    follow_ups: bool = False
    """Whether the cases need questions told from answers."""
    training: Callable[[], Sequence[Case]] | None = None
    """Set in an evaluation: the cases to train on, none of which may score itself."""
    route: Callable[[Any], Model] | None = None
    """Another way to reach each chat model, such as a batch API."""
    dry_run: Callable[[object], None] | None = None
    """If set, it is given each request in place of the model, and raises DecisionError."""
    warm: bool = False
    """Whether to load now what would otherwise slow the first verdict."""
    spend: Spend = field(default_factory=Spend)
    models: list[Model] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def all_notes(self) -> list[str]:
        return list(dict.fromkeys([*self.notes, *(n for m in self.models for n in m.notes)]))


@runtime_checkable
class Backend(Protocol):
    """Turns a case into a verdict. Subclass it, write `decide`, and set what differs below.

    Pass an instance as `model=`. Or give a class an entry point NAME in the group
    `faircall.backends`: it is then called with the ModelSpec of a model `NAME/...`, and must be
    quick to make and need no key.
    """

    remote: bool = True
    """Whether text leaves this process for another party."""
    cacheable: bool = False
    """Whether a verdict may be stored, and reused for the same definition and case. This needs
    a backend that is given by name."""
    trainable: bool = False
    """Whether it learns from labelled cases. A cascade puts no classifier before such a one."""
    concurrency: int = 32
    """How many cases to have under way. With 1, `--concurrency` cannot raise it."""
    file: str | None = None
    """The part of the model's name that is, or may be, the path of a file."""

    def input_limit(self, definition: Definition, case: Case) -> int | None:
        """The most characters of the longest input that it reads at once; None for any number."""
        return None

    def has_seen(self, definition: Definition, case: Case) -> bool:
        """Whether a saved model was trained on `case`. An evaluation then leaves the case out."""
        return False

    def decide(self, definition: Definition, case: Case) -> Any:
        """A Verdict, or what `expected` would hold. It may be async; else it runs in threads.

        An exception, None or an unknown label is an error for that case.
        """
        raise TypeError(f"{type(self).__name__} has no method `decide`")

    def open(self, definition: Definition, services: Services) -> Decider:
        """Get ready to decide. It may block, and raises InputError for a bad set-up."""
        decide = partial(self.decide, definition)
        return Direct(self, definition, services, decide, inspect.iscoroutinefunction(decide))


@dataclass
class Direct:
    """Calls a backend's `decide`, and checks, times, meters and caches its result."""

    backend: Backend
    definition: Definition
    services: Services
    decide: Callable[[Case], Any]
    is_async: bool

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        services = self.services
        # Only a name says which model an instance is, as its state is in no definition.
        cacheable = self.backend.cacheable and self.definition.implementation is None
        cache, key = services.cache if cacheable else None, ""
        if cache is not None:
            key = content_hash((self.definition.hash, case.fingerprint, repeat))
            if (known := cache.get(key)) is not None:
                return replace(known, cached=True)
        if services.dry_run:
            services.dry_run(case.inputs)
        # The price is known only afterwards, so a cost limit stops the calls that follow.
        claim, cost = Claim(services.budget or Budget(), 0.0), 0.0
        await claim.cover()
        try:
            verdict = self._checked(case, *await self._result(case))
            cost = verdict.usage.cost or 0.0
        finally:
            claim.settle(cost)
        if self.backend.remote or verdict.usage.cost is not None:
            services.spend.record(verdict.usage)
        if cache is not None:
            cache.put(key, verdict, self.definition.model.name)
        return verdict

    async def _result(self, case: Case) -> tuple[Any, float]:
        try:
            if self.is_async:
                result, latency = self._timed(case)
            else:
                result, latency = await asyncio.get_running_loop().run_in_executor(
                    threads(os.getpid()), copy_context().run, self._timed, case
                )
            if inspect.isawaitable(result):
                started = time.perf_counter()
                return await result, latency + time.perf_counter() - started
        except DecisionError:
            raise
        except Exception as error:
            message = f"The function raised {type(error).__name__}: {error}"
            raise DecisionError("function", message) from error
        return result, latency

    def _timed(self, case: Case) -> tuple[Any, float]:
        started = time.perf_counter()
        try:
            return self.decide(case), time.perf_counter() - started
        except (StopIteration, SystemExit) as error:
            # A future cannot carry the first, and the second would end the loop.
            raise RuntimeError(repr(error)) from error

    def _checked(self, case: Case, result: Any, latency: float) -> Verdict:
        shape = self.definition.shape
        given = result if isinstance(result, Verdict) else Verdict(reply=str(result))
        try:
            if result is None:
                raise InputError("is None, which is no verdict.")
            read = shape.verdict(
                shape.read(given.answer if given is result else result, case.tools)
            )
        except InputError as error:
            raise DecisionError("unreadable", f"The function's result {error}") from None
        return replace(given, labels=read.labels, score=read.score, latency=latency)


@cache
def threads(pid: int) -> ThreadPoolExecutor:
    """The loop's own pool has only a few threads, and none survives a fork."""
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="faircall-backend")
