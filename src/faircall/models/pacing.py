"""How fast to call one endpoint, learned from how it answers.

Two limits adapt. The *window* is how many requests may be in flight: it shrinks when the server
slows down or fails. The *rate* is requests a second: there is none until the server signals one,
then it is set to what the server was seen to accept, and creeps up again while all goes well.
"""

import asyncio
from collections import deque
from dataclasses import dataclass

from faircall.models.quota import Quota

WIDEST = 512
_MEMORY = 2.0
_OUTAGE_FAILURES = 10
_OUTAGE_SECONDS = 8.0


@dataclass(slots=True)
class Ticket:
    """One attempt's place in the window."""

    sent: float
    limited: bool = False


class Pacer:
    """Belongs to one event loop. Every `acquire` is followed by one `release`."""

    def __init__(self, window: int, widest: int = WIDEST) -> None:
        self._loop = asyncio.get_running_loop()
        self._window = float(min(window, widest))
        self._widest = widest
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[Ticket]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._recent: deque[Ticket] = deque()
        self._rate: float | None = None
        self._rate_set = self._shrunk = self._next_send = self._paused_until = float("-inf")
        self._measure_after_pause = False
        self._best_rate = 0.0
        self._limited_in_a_row = self._failures_in_a_row = 0
        self._failing_since = self._fastest = float("inf")
        self._window_before_outage = self._window
        self.last_success: float | None = None

    async def acquire(self) -> Ticket:
        if not self._waiting and self._in_flight < self._window and self._delay() <= 0:
            return self._issue()
        turn: asyncio.Future[Ticket] = self._loop.create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self.release()
            raise

    def release(self) -> None:
        self._in_flight -= 1
        if self._waiting:
            self._admit()

    def succeeded(self, ticket: Ticket, deadline: float) -> None:
        self.last_success = now = self._loop.time()
        if self._failures_in_a_row >= _OUTAGE_FAILURES:
            self._window = max(self._window, self._window_before_outage / 2)
        self._limited_in_a_row = self._failures_in_a_row = 0
        latency = now - ticket.sent
        self._fastest = min(self._fastest, latency)
        if latency > deadline / 4 and latency > 3 * self._fastest:
            # Requests are queueing inside the server, where the wait counts towards the deadline.
            self._window = max(2.0, min(self._window, self._in_flight) - 0.5)
        elif self._waiting:
            self._window = min(self._widest, self._window + 0.5)

    def failed(self, ticket: Ticket, *, overloaded: bool) -> None:
        now = self._loop.time()
        if not self._failures_in_a_row:
            self._failing_since, self._window_before_outage = now, self._window
        self._failures_in_a_row += 1
        if overloaded and ticket.sent > self._shrunk:
            self._window, self._shrunk = max(2.0, self._window / 2), now
        if self._failures_in_a_row >= _OUTAGE_FAILURES:
            self._window = min(self._window, 4)

    @property
    def is_down(self) -> bool:
        """Whether nothing but failures has come back for a while."""
        lasting = self._loop.time() - self._failing_since > _OUTAGE_SECONDS
        return self._failures_in_a_row >= _OUTAGE_FAILURES and lasting

    def limited(self, ticket: Ticket, wait: float) -> None:
        """Take note of a 429."""
        now = self._loop.time()
        ticket.limited = True
        self._limited_in_a_row += 1
        if now < self._paused_until or ticket.sent < self._rate_set:
            return
        if self._limited_in_a_row >= (3 if self._rate is None else max(5, self._rate / 2)):
            self._paused_until, self._measure_after_pause = now + wait, True
        elif now - self._rate_set > 0.5 and sum(t.limited for t in self._recent) >= 3:
            # Stray 429s that have nothing to do with our rate must not grind it down to nothing.
            self._set_rate(max(self._accepted_rate(now), self._best_rate / 2), now)

    def advise(self, quota: Quota) -> None:
        """Take note that the provider's headers show a limit nearly used up."""
        now = self._loop.time()
        self._set_rate(quota.limit / max(quota.reset, 1.0), now)
        if quota.remaining < 1:
            self._paused_until = max(self._paused_until, now + min(quota.reset, 1.0))

    def turn_away(self, error: Exception) -> None:
        """Fail every request that is still queued: they would all meet the same end."""
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(error)

    @property
    def in_flight(self) -> int:
        return self._in_flight

    def _accepted_rate(self, now: float) -> float:
        span = max(now - self._recent[0].sent, 0.05) if self._recent else 1.0
        return sum(not ticket.limited for ticket in self._recent) / span

    def _set_rate(self, rate: float, now: float) -> None:
        self._rate, self._rate_set = max(rate, 0.5), now

    def _rate_now(self, now: float) -> float | None:
        if self._rate is None or now - self._rate_set > 60:
            self._rate = None
            return None
        return self._rate * (0.97 + 0.03 * (now - self._rate_set) ** 2)

    def _delay(self) -> float:
        now = self._loop.time()
        if self._measure_after_pause and now >= self._paused_until:
            self._measure_after_pause, self._limited_in_a_row = False, 0
            self._best_rate = self._accepted_rate(now)
            self._set_rate(self._best_rate, now)
            self._recent.clear()
        return max(self._paused_until, self._next_send) - now

    def _issue(self) -> Ticket:
        now = self._loop.time()
        if rate := self._rate_now(now):
            # Timers are coarse, so at high rates a little lost time may be made up.
            self._next_send = max(self._next_send, now - 0.02) + 1 / rate
        self._in_flight += 1
        self._recent.append(ticket := Ticket(now))
        while self._recent[0].sent < now - _MEMORY:
            self._recent.popleft()
        return ticket

    def _admit(self) -> None:
        while self._waiting and self._in_flight < self._window:
            if self._waiting[0].done():
                self._waiting.popleft()
            elif (delay := self._delay()) <= 0:
                self._waiting.popleft().set_result(self._issue())
            else:
                self._timer = self._timer or self._loop.call_later(delay, self._wake)
                return

    def _wake(self) -> None:
        self._timer = None
        self._admit()
