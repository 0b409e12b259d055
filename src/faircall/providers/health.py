"""Tell a dead endpoint from a model that thinks for minutes."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

Probe = Callable[[], Coroutine[Any, Any, object]]
"""Returns once the server has responded in any way."""

QUIET = 15.0
_PROBE_TIMEOUT = 10.0


class HealthCheck:
    """Probes a silent endpoint, on one event loop. All who wait share each probe."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._alive = float("-inf")
        self._probing: asyncio.Task[bool] | None = None

    def heard(self) -> None:
        self._alive = self._loop.time()

    async def lost(self, probe: Probe) -> None:
        """Return once the endpoint has been quiet for a while, and then ignored a probe."""
        while True:
            if (wait := self._alive + QUIET - self._loop.time()) > 0:
                await asyncio.sleep(wait)
                continue
            if self._probing is None or self._probing.done():
                self._probing = asyncio.create_task(self._answers(probe))
            if not await asyncio.shield(self._probing):
                return

    async def _answers(self, probe: Probe) -> bool:
        began = self._loop.time()
        try:
            await asyncio.wait_for(probe(), _PROBE_TIMEOUT)
        except TimeoutError:
            return self._alive >= began
        self.heard()
        return True
