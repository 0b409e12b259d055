"""Workers on a Ray cluster. They keep no results, so one that dies is simply replaced."""

import asyncio
import logging
import os
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TextIO, TypeVar

from faircall.core.errors import DecisionError, FaircallError, InputError, missing_extra

T = TypeVar("T")

_ATTEMPTS = 4
_PATIENCE = 300.0
"""How long to go without any worker: long enough for a cluster to replace a machine."""
_ray_threads: set[threading.Thread] = set()


def connect(address: str) -> Any:
    """Join a running cluster, unless this process has joined one. Gives the `ray` module."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise missing_extra("Ray", "ray") from None
    if not ray.is_initialized():
        before = set(threading.enumerate())
        _init(ray, address)
        _ray_threads.update(set(threading.enumerate()) - before)
    if _ray_threads and sys.stdout and not isinstance(sys.stdout, _Stdout):
        sys.stdout = _Stdout(sys.stdout)
    return ray


def _init(ray: Any, address: str) -> None:
    advice = "Start one with `ray start --head --disable-usage-stats`, and give auto or HOST:PORT."
    try:
        if address != "auto":
            # Ray itself would retry a wrong address for minutes, or start a cluster of its own.
            host, _, port = address.removeprefix("ray://").rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError):
        raise InputError(f'No Ray cluster answers at "{address}". {advice}') from None
    except RuntimeError as error:
        raise InputError(f'The Ray cluster at "{address}" cannot be joined: {error}') from None


class _Stdout:
    """Diverts Ray's threads to stderr: they report deaths on stdout, with no setting for that."""

    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        is_ray = threading.current_thread() in _ray_threads
        return getattr(sys.stderr if is_ray else self._stdout, name)


class _Worker:
    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    async def ready(self) -> None:
        pass

    async def run(self, work: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        try:
            return await work(self.state, *arguments)
        except FaircallError as error:
            return error  # Raised, it would come back wrapped in Ray's own kind.


class Workers:
    """One worker for each CPU, or with `whole_machines`, for each machine. Use in `async with`."""

    def __init__(self, ray: Any, *, whole_machines: bool) -> None:
        cpus = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        if not (cpus := [count for count in cpus if count]):
            raise InputError("The Ray cluster has no CPUs. Add a node with `ray start --address`.")
        self.count = len(cpus) if whole_machines else sum(cpus)
        each = min(cpus) if whole_machines else 1
        options = {"num_cpus": each, "scheduling_strategy": "SPREAD", "max_concurrency": 10_000}
        self._ray = ray
        self._actor = ray.remote(**options)(_Worker)
        self._all: list[Any] = []
        self._load: dict[Any, int] = {}
        """The workers that are up, and how much each has under way."""
        self._joining: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._broken: str | None = None

    async def __aenter__(self) -> "Workers":
        for _ in range(self.count):
            self._start_worker()
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._joining:
            task.cancel()
        for worker in self._all:
            self._ray.kill(worker)

    async def ready(self) -> None:
        """Wait until some worker is up."""
        try:
            async with asyncio.timeout(_PATIENCE):
                while not self._load and self._joining:
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            pass
        if not self._load:
            cause = self._broken or f"no CPU came free in {_PATIENCE:g} s"
            raise DecisionError(
                "unreachable",
                f"No Ray worker could start: {cause}. Check that the cluster has free CPUs, and "
                "that every machine has this version of faircall.",
            )

    async def run(
        self,
        work: Callable[..., Awaitable[T]],
        *arguments: Any,
        attempts: int = _ATTEMPTS,
        alone: bool = True,
    ) -> T:
        """Await `work(state, *arguments)` on the least busy worker, and on another if it dies.

        Work that runs `alone` waits for an idle worker, and so cannot die of another's fault.
        """
        for _ in range(attempts):
            await self.ready()
            while alone and min(self._load.values()):
                self._changed.clear()
                await self._changed.wait()
                await self.ready()
            worker = min(self._load, key=self._load.__getitem__)
            self._load[worker] += 1
            try:
                result: T = await worker.run.remote(work, *arguments)
            except self._ray.exceptions.RayTaskError:
                raise
            except self._ray.exceptions.RayError:
                if self._load.pop(worker, None) is not None:
                    self._ray.kill(worker)
                    self._start_worker()
                continue
            finally:
                if worker in self._load:
                    self._load[worker] -= 1
                self._changed.set()
            if isinstance(result, FaircallError):
                raise result
            return result
        raise DecisionError("worker", "Each Ray worker that was given this case died.")

    def _start_worker(self) -> None:
        self._all.append(worker := self._actor.remote())
        task = asyncio.create_task(self._join(worker))
        self._joining.add(task)
        task.add_done_callback(self._joined)

    async def _join(self, worker: Any) -> None:
        try:
            await worker.ready.remote()
            self._load[worker] = 0
        except self._ray.exceptions.RayError as error:
            self._broken = str(error).strip().splitlines()[-1]
            if len(self._all) < _ATTEMPTS * self.count:
                self._start_worker()

    def _joined(self, task: asyncio.Task[None]) -> None:
        self._joining.discard(task)
        self._changed.set()
