"""How many requests a second an endpoint accepts, learned from its 429s and its headers.

There is no rate until the server signals one. Sending is judged a period at a time: when too
much of a period was refused, the rate becomes what was accepted; otherwise it creeps up, faster
the longer all goes well. Threads share it, so it keeps its own clock.
"""

import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from time import monotonic, time
from typing import NamedTuple

_SLOWEST = 0.2
_TOLERATED = 0.1
_FORGOTTEN_AFTER = 120.0
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Quota(NamedTuple):
    """One limit, counted in requests like the one just made."""

    remaining: float
    limit: float
    reset: float


def scarce_quota(
    headers: Mapping[str, str], known: Mapping[str, str], sent: int, received: int, below: int
) -> Quota | None:
    """The tightest limit with room for fewer than `below` more requests, if there is one."""
    found = []
    for name, unit in known.items():
        if (remaining := name.format("remaining")) not in headers:
            continue
        limit, reset = name.format("limit"), name.format("reset")
        size = {"requests": 1, "input-tokens": sent, "output-tokens": received}
        each = max(1, size.get(unit, sent + received))
        try:
            if 0 <= (left := int(headers[remaining]) / each) < below and int(headers[limit]) > 0:
                found.append(Quota(left, int(headers[limit]) / each, _seconds(headers[reset])))
        except (KeyError, ValueError, OverflowError):
            continue  # The headers are only advice; a 429 still paces us.
    return min(found, default=None)


def _seconds(reset: str) -> float:
    if "T" in reset:
        return max(0.0, datetime.fromisoformat(reset).timestamp() - time())
    parts = re.findall(r"([\d.]+)(ms|s|m|h|$)", reset)
    return sum(float(amount) * _UNITS.get(unit, 1) for amount, unit in parts)


@dataclass(slots=True)
class _Period:
    began: float
    sent: int = 0
    refused: int = 0
    late: int = 0
    """How many of the 429s were to requests sent in an earlier period."""
    paused: float | None = None
    """When so much had been refused that sending paused."""


class RateLimiter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        with self._lock:
            now = monotonic()
            self._per_second: float | None = None
            self._next_send = self._paused_until = self._cut = self._last_sent = now
            self._period, self._before = _Period(now), _Period(now)
            self._clean_periods = self._refused_periods = self._cuts_in_a_row = 0
            self._background = 0.0
            """The share of 429s that slowing down was found not to cure."""

    @property
    def is_known(self) -> bool:
        return self._per_second is not None

    def delay(self) -> float:
        """How long the next request must wait."""
        with self._lock:
            if (now := monotonic()) >= self._paused_until:
                period = self._period
                span = now - period.began
                if period.paused is not None or (span >= 1 and period.sent >= 10) or span >= 10:
                    self._judge(period, now)
                    self._before, self._period = period, _Period(now)
            return max(self._paused_until, self._next_send) - now

    def sent(self) -> float:
        """Count a request. Returns its time, for `refused`."""
        with self._lock:
            now = monotonic()
            if not self._period.sent and now - self._last_sent > 1 and not self._period.refused:
                self._period.began = now  # Time spent idle says nothing of the limit.
            self._period.sent += 1
            self._last_sent = now
            if self._per_second:
                # Timers are coarse, so a little lost time may be made up.
                self._next_send = max(self._next_send, now - 0.05) + 1 / self._per_second
            return now

    def refused(self, sent: float, wait: float) -> None:
        """Take note of a 429 that asks for `wait` seconds, to a request sent at `sent`."""
        with self._lock:
            if sent < self._cut:
                return  # It says nothing of the present rate.
            period = self._period
            period.refused += 1
            period.late += sent < period.began
            if (
                period.paused is None
                and period.refused > 2 + (1 + self._background) / 2 * period.sent
            ):
                period.paused = now = monotonic()
                self._paused_until = now + max(wait, min(0.25 * self._refused_periods**2, 5.0))

    def advise(self, quota: Quota) -> None:
        """Take note of a limit that is nearly used up: go no faster than it fills again."""
        with self._lock:
            refill = (quota.limit - quota.remaining) / max(quota.reset, 1.0)
            self._per_second, self._clean_periods = max(0.97 * refill, _SLOWEST), 0

    def _judge(self, period: _Period, now: float) -> None:
        sent, refused, began = period.sent, period.refused, period.began
        if period.paused is not None and period.late > refused / 2:
            # The 429s were slow to come, and belong with what was sent before.
            before = self._before
            sent, refused, began = sent + before.sent, refused + before.refused, before.began
        span = now - began
        if period.paused is not None:
            # The limit was filling again while we sent, as it was while we paused.
            span = max(period.paused - began, self._paused_until - period.paused, 0.05)
        loss = min(1.0, refused / max(sent, 1))
        self._refused_periods = self._refused_periods + 1 if loss == 1 else 0
        self._background -= 0.1 * max(0.0, self._background - loss)
        chance = 2 * (self._background / max(sent, 1)) ** 0.5
        if now - max(self._last_sent, self._paused_until) > _FORGOTTEN_AFTER:
            self._per_second = None
        elif loss == 1:
            # The limit is used up for now, which says nothing of the rate once it lifts.
            self._per_second, self._cut = self._per_second or 5.0, now
            self._clean_periods = max(self._clean_periods, 4)
        elif refused >= 2 and loss > self._background + chance + _TOLERATED:
            self._slow_down((sent - refused) / span, loss)
            self._cut = now
        elif self._per_second and sent / span > self._per_second / 2:
            clean = loss <= self._background * 1.5
            self._clean_periods = min(self._clean_periods + 1, 20) if clean else 0
            self._per_second *= 1.01 + 0.002 * self._clean_periods**2
            self._cuts_in_a_row = 0

    def _slow_down(self, accepted: float, loss: float) -> None:
        self._cuts_in_a_row += 1
        if self._cuts_in_a_row >= 3 and loss < 0.6:
            # Two cuts did not help, so these 429s are not about our rate. Do not grind it down.
            self._background = loss
        rate = 0.97 * accepted / (1 - self._background)
        if self._per_second:
            # One period can be short or unlucky, so a steep fall takes several.
            rate = min(max(rate, 0.7 * self._per_second), self._per_second)
        self._per_second, self._clean_periods = max(rate, _SLOWEST), 0
