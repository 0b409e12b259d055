"""One background event loop, on which the sync API runs the async one."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, name="faircall", daemon=True)
        self.thread.start()
        atexit.register(self.close)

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
    future = asyncio.run_coroutine_threadsafe(work, background.loop)
    try:
        return future.result()
    finally:
        future.cancel()
