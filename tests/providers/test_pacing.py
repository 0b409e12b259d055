"""Simulations on a virtual clock: the real retry and pacing code against modelled servers.

Every duration here is simulated, so none depends on the machine.
"""

import asyncio
import json
import random
from collections import Counter, deque
from dataclasses import dataclass, field

import pytest

from faircall.backends.registry import chat_model
from faircall.core.definition import ModelSpec
from faircall.core.errors import DecisionError
from faircall.core.messages import Message, Request
from faircall.providers import pacing
from faircall.providers.connections import Response
from faircall.providers.errors import transient
from tests.virtual_time import simulate

REQUEST = Request(messages=(Message("user", "Hello"),))
USAGE = {"prompt_tokens": 90, "completion_tokens": 10}
REPLY = json.dumps({"choices": [{"message": {"content": "ok"}}], "usage": USAGE}).encode()


def now():
    return asyncio.get_running_loop().time()


@pytest.fixture(autouse=True)
def fresh_limiters_on_the_virtual_clock(monkeypatch):
    monkeypatch.setattr(pacing, "_limiters", {})
    monkeypatch.setattr("faircall.providers.rate.monotonic", now)


async def answer(status=200, after=0.0, headers=None):
    await asyncio.sleep(after)
    return Response(status, headers or {}, REPLY if status == 200 else b"{}", after)


@dataclass
class Outcome:
    seconds: float = 0.0
    sent: int = 0
    kinds: Counter = field(default_factory=Counter)


def run(server, count, models=({},), probe=None):
    """Makes `count` calls as a run does, where `server(elapsed)` answers each attempt."""
    outcome = Outcome()
    random.seed(0)

    async def main():
        began, work = now(), iter(range(count))

        async def transport(*_):
            outcome.sent += 1
            return await server(now() - began)

        specs = [ModelSpec(name="openai/gpt-6-luna", **settings) for settings in models]
        opened = [chat_model(spec).through(transport, probe) for spec in specs]

        async def worker():
            for index in work:
                try:
                    await opened[index % len(opened)](REQUEST)
                    outcome.kinds["ok"] += 1
                except DecisionError as error:
                    outcome.kinds[error.kind] += 1
                    if error.fatal:
                        deque(work, maxlen=0)

        await asyncio.gather(*(worker() for _ in range(min(count, 1024))))
        outcome.seconds = now() - began

    simulate(main())
    return outcome


class Bucket:
    def __init__(self, rate, size=None):
        self.rate, self.size = rate, size or rate
        self.level, self.at = self.size, 0

    def __call__(self, at):
        self.level, self.at = min(self.size, self.level + (at - self.at) * self.rate), at
        admitted = self.level >= 1
        self.level -= admitted
        return admitted


def fixed_window(rate):
    counts = Counter()

    def admits(at):
        counts[int(at + 0.4)] += 1
        return counts[int(at + 0.4)] <= rate

    return admits


def sliding_window(rate, seconds=1):
    recent = deque()

    def admits(at):
        while recent and recent[0] <= at - seconds:
            recent.popleft()
        if admitted := len(recent) < rate * seconds:
            recent.append(at)
        return admitted

    return admits


def limited(admits, latency=0.1, reject_after=0.002, headers=(("retry-after", "1"),)):
    return lambda at: (
        answer(200, latency) if admits(at) else answer(429, reject_after, dict(headers))
    )


@pytest.mark.parametrize("limiter", [Bucket, fixed_window, sliding_window])
@pytest.mark.parametrize(("rate", "count"), [(5, 600), (50, 1500)])
@pytest.mark.parametrize("reject_after", [0.002, 0.1])
def test_a_rate_limit_is_found_and_kept_to(limiter, rate, count, reject_after):
    outcome = run(limited(limiter(rate), reject_after=reject_after), count)
    assert outcome.kinds == {"ok": count}
    assert outcome.seconds < 1.2 * count / rate
    assert outcome.sent < 128 + 1.15 * count  # The first window goes out before anything is known.


def test_five_thousand_a_second_are_reached_and_kept_to():
    outcome = run(limited(Bucket(5000, 500), latency=0.05), 25_000)
    assert outcome.kinds == {"ok": 25_000}
    assert outcome.seconds < 1.3 * 5
    assert outcome.sent < 1.2 * 25_000


@pytest.mark.parametrize("limiter", [Bucket, fixed_window, sliding_window])
def test_a_short_run_under_mixed_faults_loses_nothing(limiter):
    admits, chance = limiter(50), random.Random(1)

    def server(at):
        if not admits(at):
            return answer(429, 0.002, {"retry-after": "1"})
        return answer(500 if chance.random() < 0.08 else 200, 0.1)

    outcome = run(server, 300)
    assert outcome.kinds == {"ok": 300}
    assert outcome.seconds < 1.3 * 300 / 50


def test_429s_that_are_slow_to_come_do_not_set_a_crawl():
    outcome = run(limited(sliding_window(50), latency=1.2, reject_after=1.2), 1000)
    assert outcome.seconds < 2 * 1000 / 50


def test_a_limit_by_the_minute_that_names_no_wait_is_sat_out():
    outcome = run(limited(sliding_window(5, 60), headers=()), 1200)
    assert outcome.kinds == {"ok": 1200}
    assert outcome.seconds < 1200 / 5
    assert outcome.sent < 2 * 1200  # Each minute's end can only be found by running into it.


def test_headers_keep_a_run_within_a_token_limit_with_hardly_a_429():
    bucket = Bucket(10, 600)  # 60,000 tokens a minute, at 100 a request.

    def server(at):
        if not bucket(at):
            return answer(429, 0.01, {"retry-after": "1"})
        headers = {
            "x-ratelimit-limit-tokens": "60000",
            "x-ratelimit-remaining-tokens": str(int(bucket.level * 100)),
            "x-ratelimit-reset-tokens": f"{(600 - bucket.level) / 10:.3f}s",
        }
        return answer(200, 0.6, headers)

    outcome = run(server, 2000)
    assert outcome.kinds == {"ok": 2000}
    assert outcome.sent < 1.02 * 2000
    assert outcome.seconds < 1.1 * (2000 - 600) / 10


def test_two_definitions_on_one_model_share_its_limit():
    outcome = run(limited(Bucket(5)), 300, models=({}, {"temperature": 1}))
    assert outcome.sent < 128 + 1.15 * 300


def test_a_limit_that_is_lifted_is_soon_forgotten():
    bucket = Bucket(5)
    outcome = run(limited(lambda at: at > 10 or bucket(at)), 5000)
    assert outcome.seconds < 40  # At the old limit: 1,000.


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_stray_429s_do_not_grind_the_rate_down(share):
    chance = random.Random(2)
    outcome = run(limited(lambda _: chance.random() > share, latency=0.5), 3000)
    assert outcome.kinds == {"ok": 3000}
    assert outcome.seconds < 45


@pytest.mark.parametrize(("slots", "each"), [(1, 10), (5, 4), (1, 20)])
def test_a_slow_server_that_queues_is_not_swamped(slots, each):
    queue = []

    async def server(_):
        queue[:] = queue or [asyncio.Semaphore(slots)]
        async with queue[0]:
            return await answer(200, each)

    outcome = run(server, 400)
    assert outcome.kinds == {"ok": 400}
    assert outcome.seconds < 1.15 * 400 * each / slots
    assert outcome.sent < 400 + 140


@pytest.mark.parametrize("status", [429, 503])
def test_a_server_takes_five_at_once_and_one_hangs(status):
    busy, served = Counter(), Counter()

    async def server(_):
        if busy["now"] >= 5:
            return await answer(status, 0.002)
        busy["now"] += 1
        served["all"] += 1
        try:
            return await answer(200, 10_000 if served["all"] == 3 else 1)
        finally:
            busy["now"] -= 1

    outcome = run(server, 400)
    assert outcome.kinds == {"ok": 400}
    assert outcome.seconds < 1.5 * 400 / 4
    assert outcome.sent < 128 + 1.5 * 400


async def refuses_connections(_=None):
    await asyncio.sleep(0.001)
    raise transient("connection", "refused")


async def drops_packets():
    await asyncio.sleep(10)
    raise transient("connection", "no route")


DEATHS = {
    "refused": refuses_connections,
    "dropped": drops_packets,
    "silent": lambda: answer(200, 10_000),
    "500": lambda: answer(500, 0.01),
}


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.parametrize("lives", [0, 1])
def test_a_dead_endpoint_ends_a_run_within_thirty_seconds(death, lives):
    outcome = run(lambda at: answer(200, 0.3) if at < lives else DEATHS[death](), 100_000)
    assert outcome.kinds["unreachable"]
    assert outcome.seconds < lives + 30
    assert outcome.sent - outcome.kinds["ok"] < 1200  # Up to 512 were in flight when it died.


@pytest.mark.parametrize("death", DEATHS)
def test_a_dead_endpoint_ends_one_call_within_thirty_seconds(death):
    outcome = run(lambda _: DEATHS[death](), 1)
    assert not outcome.kinds["ok"]
    assert outcome.seconds < 30


THINKS = ({"reasoning_effort": "high"},)


@pytest.mark.parametrize(("lives", "count"), [(0, 1), (0, 100_000), (1, 100_000)])
def test_silence_ends_a_run_on_a_reasoning_model_within_thirty_seconds(lives, count):
    silent = DEATHS["silent"]
    outcome = run(lambda at: answer(200, 0.3) if at < lives else silent(), count, THINKS, silent)
    assert outcome.kinds["unreachable"]
    assert outcome.seconds < lives + 30


def test_a_model_that_thinks_for_minutes_is_waited_for_while_its_server_answers_probes():
    probes = []

    async def probe():
        probes.append(await answer(404, 0.1))

    outcome = run(lambda _: answer(200, 170), 100, THINKS, probe)
    assert (outcome.kinds, outcome.sent, len(probes)) == ({"ok": 100}, 100, 170 // 15)


@pytest.mark.parametrize("death", ["refused", "500"])
def test_an_outage_of_fifteen_seconds_loses_nothing(death):
    outcome = run(lambda at: DEATHS[death]() if 1 < at < 16 else answer(200, 0.3), 3000)
    assert outcome.kinds == {"ok": 3000}
    assert outcome.seconds < 25


@pytest.mark.parametrize(("wait", "within"), [("1", 30), ("86400", 1)])
def test_a_limit_that_never_lifts_ends_the_run(wait, within):
    outcome = run(lambda _: answer(429, 0.01, {"retry-after": wait}), 100_000)
    assert outcome.kinds["unreachable"]
    assert outcome.seconds < within
    assert outcome.sent < 400
