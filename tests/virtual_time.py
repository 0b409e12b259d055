"""An event loop whose clock jumps ahead whenever it would wait, for simulations."""

import asyncio
import selectors


class _Selector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "the simulation waits for something that will never happen"
        self.now += max(timeout, 1e-7)
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def simulate(work):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(work)
