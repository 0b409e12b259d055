"""One background event loop, on which the sync API runs the async one."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_TIME_TO_TIDY = 3.0


class _Background:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self._run, name="faircall", daemon=True)
        self.thread.start()
        atexit.register(self.close)

    def _run(self) -> None:
        while True:
            # These two stop a loop. They also reach whoever waits, if it goes on.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def close(self) -> None:
        if self.thread.is_alive():
            # Connection pools close with their loop's async generators.
            asyncio.run_coroutine_threadsafe(self.loop.shutdown_asyncgens(), self.loop).result()


# By process id, since a thread does not survive a fork.
_backgrounds: dict[int, _Background] = {}


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end from sync code, also inside a running loop. Ctrl-C cancels it."""
    pid = os.getpid()
    background = _backgrounds.get(pid) or _backgrounds.setdefault(pid, _Background())
    if threading.current_thread() is background.thread:
        work.close()
        raise RuntimeError("faircall's own loop cannot wait for itself. Await the async form.")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), background.loop)
    try:
        return future.result()
    finally:
        if future.cancel():
            ended.wait(_TIME_TO_TIDY)


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first exception cancels the rest, and is raised as it is."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
