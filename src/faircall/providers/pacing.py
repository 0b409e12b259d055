"""Adaptive concurrency, outage detection and health checks for one endpoint.

All the callers of a model share one `RateLimiter`. Each has its own queue and *window*, so that a
guard never waits behind a run's backlog. The window is how many requests may be in flight: it
shrinks when the server slows down or fails, and during an outage only a few probes are sent.
"""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from faircall.core.errors import DecisionError
from faircall.providers.rate import Quota, RateLimiter

Probe = Callable[[], Coroutine[Any, Any, object]]
"""Returns once the server has responded in any way."""

QUIET = 15.0
_PROBE_TIMEOUT = 10.0
WIDEST = 512
_NEVER = float("-inf")
_OUTAGE = 10
"""How many different requests must fail in a row to count as an outage."""


class Ticket(NamedTuple):
    """One attempt's place in the window: when it was sent, and after how many successes."""

    sent: float
    successes: int
    limiter_time: float


class HealthCheck:
    """Tells a dead endpoint from a slow model, by probes that all callers on a loop share."""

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


class Pacer:
    """Belongs to one event loop. Every `acquire` is followed by one `release`."""

    def __init__(self, rate: RateLimiter, window: int, widest: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._rate = rate
        self._window = self._window_before_outage = float(min(window, widest))
        self._widest = widest
        self._waiting: deque[asyncio.Future[Ticket]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._overloaded = self._next_probe = self._last_trouble = self._ended = _NEVER
        self._trouble_since: float | None = None
        self._fatal: DecisionError | None = None
        self._successes = self._failures = self._suspects = 0
        self._fastest, self._slowest = float("inf"), 0.0
        self.in_flight = 0
        self.last_success = _NEVER
        self.last_heard: float | None = None
        self.health = HealthCheck()

    async def acquire(self, first_sent: float | None = None) -> Ticket:
        """Wait for a turn. A retry says when its request was first sent, and goes ahead."""
        if first_sent is not None and first_sent <= self._ended and self._fatal:
            raise _copy(self._fatal)
        if not self._waiting and self.in_flight < int(self._window) and self._delay() <= 0:
            return self._issue()
        turn: asyncio.Future[Ticket] = self._loop.create_future()
        (self._waiting.append if first_sent is None else self._waiting.appendleft)(turn)
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self.release()
            raise

    def release(self) -> None:
        self.in_flight -= 1
        self._admit()

    def heard(self) -> None:
        """Take note that the server has sent something."""
        self.last_heard = self._loop.time()
        self.health.heard()

    def succeeded(self, ticket: Ticket, deadline: float, quota: Quota | None = None) -> None:
        """`quota` is a limit that the reply's headers show to be nearly used up."""
        self.last_success = now = self._loop.time()
        self._successes += 1
        self._end_trouble()
        latency = now - ticket.sent
        self._fastest, self._slowest = min(self._fastest, latency), max(self._slowest, latency)
        if latency > deadline / 4 and latency > 2 * self._fastest:
            # Requests are queueing inside the server, where the wait counts towards the deadline.
            cleared = (self._successes - ticket.successes) * deadline / 4 / latency
            self._window = max(1.0, min(self._window, max(cleared, self._window - 1)))
        elif self._waiting and self.in_flight >= int(self._window) and latency < deadline / 4:
            step = 0.5 if now - self._overloaded > 30 else 0.2
            self._window = min(self._widest, self._window + step)
        if quota:
            self._rate.advise(quota)

    def limited(self, ticket: Ticket, wait: float) -> None:
        """Take note of a 429."""
        self._note_trouble(ticket)
        self._rate.refused(ticket.limiter_time, wait)
        if not self._rate.is_known:
            self._narrow()

    def timed_out(self, ticket: Ticket) -> None:
        """Keep in flight no more than the server can clear in half of a deadline."""
        cleared = self._successes - ticket.successes
        if cleared < self._window:
            self._window = max(1.0, cleared / 2)

    def failed(self, ticket: Ticket, *, overloaded: bool, suspect: bool) -> None:
        """`suspect` is false where the request itself may be at fault, since it failed before."""
        lately = self._loop.time() - self.last_success < 2 or not overloaded
        if ticket.successes == self._successes or not lately:
            now = self._note_trouble(ticket)
            self._failures += 1
            self._suspects += suspect or len(self._waiting) >= _OUTAGE
            if self._suspects >= _OUTAGE:
                self._window = min(self._window, 4)
                self._next_probe = now + min(1.0, (self._failures / 500) ** 2)
        if overloaded:
            self._overloaded = self._loop.time()
            self._narrow()

    @property
    def has_worked(self) -> bool:
        return self._successes > 0

    @property
    def is_interrupted(self) -> bool:
        """Whether an endpoint that did work now fails every request. It may well come back."""
        return self._suspects >= _OUTAGE and self.has_worked

    @property
    def is_down(self) -> bool:
        return self._suspects >= _OUTAGE and self._troubled_for > (20 if self._successes else 8)

    @property
    def is_exhausted(self) -> bool:
        """Whether requests have been refused for longer than a limit by the minute explains."""
        return self._troubled_for > (130 if self._successes else 25)

    def is_silent(self, ticket: Ticket) -> bool:
        """Whether a long wait means a dead endpoint, and not one request that hangs."""
        if self.last_heard is None:
            return True
        crowd_waits = self.in_flight >= _OUTAGE and self._slowest < 5
        quiet = self._loop.time() - self.last_heard > 20
        return quiet and (crowd_waits or ticket.sent <= self._ended)

    def fail_waiting(self, error: DecisionError) -> None:
        """Fail every request that is queued or between attempts. Later ones start afresh."""
        self._ended, self._fatal = self._loop.time(), error
        self._end_trouble()
        self._rate.reset()
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(_copy(error))

    @property
    def _troubled_for(self) -> float:
        return 0.0 if self._trouble_since is None else self._loop.time() - self._trouble_since

    def _note_trouble(self, ticket: Ticket) -> float:
        now = self._loop.time()
        if now - self._last_trouble > 200:
            self._end_trouble()  # Nothing was tried for a long time, so what went before is stale.
        if self._trouble_since is None:
            self._trouble_since = max(ticket.sent, now - 10)
            self._window_before_outage = self._window
        self._last_trouble = now
        return now

    def _narrow(self) -> None:
        """Shrink the window by one, but not below two."""
        self._window = max(min(2.0, self._window), self._window - 1)

    def _end_trouble(self) -> None:
        if self._suspects >= _OUTAGE:
            self._window = max(self._window, self._window_before_outage / 2)
        self._trouble_since, self._next_probe = None, _NEVER
        self._failures = self._suspects = 0

    def _delay(self) -> float:
        return max(self._rate.delay(), self._next_probe - self._loop.time())

    def _issue(self) -> Ticket:
        self.in_flight += 1
        return Ticket(self._loop.time(), self._successes, self._rate.sent())

    def _admit(self) -> None:
        while self._waiting and self.in_flight < int(self._window):
            if self._waiting[0].done():
                self._waiting.popleft()
            elif (delay := self._delay()) <= 0:
                self._waiting.popleft().set_result(self._issue())
            else:
                # A delay can be called off, so a long one is looked at again.
                self._timer = self._timer or self._loop.call_later(min(delay, 0.25), self._wake)
                return

    def _wake(self) -> None:
        self._timer = None
        self._admit()


def _copy(error: DecisionError) -> DecisionError:
    """One exception raised in many tasks would collect all their tracebacks."""
    return DecisionError(error.kind, error.message, error.reply)


_limiters: dict[tuple[int, str], RateLimiter] = {}
_pacers: dict[tuple[asyncio.AbstractEventLoop, str, int, int], Pacer] = {}


def pacer_for(limit: str, window: int, widest: int) -> Pacer:
    """The running loop's pacer of this width, on the process's rate limiter named `limit`."""
    key = (asyncio.get_running_loop(), limit, window, widest)
    if key not in _pacers:
        for stale in [old for old in list(_pacers) if old[0].is_closed()]:
            _pacers.pop(stale, None)
        rate = _limiters.setdefault((os.getpid(), limit), RateLimiter())
        _pacers[key] = Pacer(rate, window, widest)
    return _pacers[key]
