"""Measure guards against their targets. Exits with 1 if one is missed.

    python benchmarks/guards.py [overhead] [learned] [throughput] [in-flight] [outage]

Providers are simulated by the tests' fake, in a process of its own. The fake, the server and the
clients share the machine.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median, quantiles

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

import faircall
from faircall.datasets.cases import load_cases

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fake import Answer, Provider
from tests.guards import rules, serve_command

TEXT = "How do I renew my passport, and how long does it take?"
CLEAN = {"rude": False, "leak": False}
NONSENSE = [
    Answer("Looks fine to me."),
    Answer(""),
    Answer(json={}),
    Answer(json={"rude": "perhaps", "leak": None}),
    Answer('{"rude": false, "leak": fal'),
    Answer(raw="<html>Welcome</html>"),
    Answer(raw={"choices": []}),
    Answer(raw=b"\xff\x00"),
    Answer(ending="refusal"),
]


def _provide(answers: list[Answer], pipe: Connection) -> None:
    with Provider() as provider:
        provider.strict, provider.requests = False, deque(maxlen=1)
        turn = cycle(answers)
        provider.respond(lambda _: next(turn))
        pipe.send(provider.env)
        pipe.recv()
        pipe.send(provider.peak)


@contextmanager
def fake(*answers: Answer) -> Iterator[dict[str, int]]:
    """Points the environment at a fake. Afterwards "peak" is the most calls it held at once."""
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_provide, args=(list(answers), theirs), daemon=True)
    process.start()
    os.environ.update(ours.recv())
    facts: dict[str, int] = {}
    try:
        yield facts
    finally:
        ours.send("stop")
        facts["peak"] = ours.recv()
        process.join()


def report(met: bool, line: str) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {line}", flush=True)
    return met


def spread(seconds: list[float]) -> str:
    last = quantiles(seconds, n=100)[-1]
    return f"median {median(seconds) * 1000:.2f} ms, 99th percentile {last * 1000:.2f} ms"


def passing(check: faircall.Check) -> None:
    if check.status != "pass":
        raise RuntimeError(f"A check that should pass gave {check}.")


def overhead(options: argparse.Namespace) -> bool:
    """The calls take turns, so that all meet the same noise."""
    with fake(Answer(json=CLEAN)), asyncio.Runner() as runner:
        guard = faircall.Guard(decision := rules())
        body = json.dumps(decision.request_body(decision.case(TEXT))).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        times: dict[str, list[float]] = {"bare": [], "acheck": [], "check": []}

        async def connect() -> aiohttp.ClientSession:
            headers = {"Authorization": f"Bearer {Provider.key}"}
            return aiohttp.ClientSession(headers=headers, raise_for_status=True)

        async def some_async() -> None:
            for _ in range(20):
                started = time.perf_counter()
                async with client.post(url, data=body) as response:
                    await response.json()
                times["bare"].append((between := time.perf_counter()) - started)
                passing(await guard.acheck(TEXT))
                times["acheck"].append(time.perf_counter() - between)

        client = runner.run(connect())
        for _ in range(max(options.calls // 20, 1)):
            runner.run(some_async())
            for _ in range(20):
                started = time.perf_counter()
                passing(guard.check(TEXT))
                times["check"].append(time.perf_counter() - started)
        runner.run(client.close())
    bare = median(times.pop("bare"))
    added = {name: (median(each) - bare) * 1000 for name, each in times.items()}
    return report(
        max(added.values()) <= 1,
        f"overhead: acheck adds {added['acheck']:.2f} ms and check {added['check']:.2f} ms to a "
        f"bare call of {bare * 1000:.2f} ms, at the median (target: 1 ms)",
    )


def short_texts() -> Iterator[str]:
    """Numbered, so that none is answered from the classifier's memory of recent texts."""
    texts = [case.text for case in load_cases(faircall.load("jailbreak")) if len(case.text) <= 100]
    return (f"{number} {text}" for number, text in enumerate(cycle(texts)))


def learned(options: argparse.Namespace) -> bool:
    met = []
    for model, target in (("learned/small", 3), ("learned", 15)):
        guard, times = faircall.Guard(faircall.load("jailbreak").replace(model=model)), []
        for text in islice(short_texts(), options.calls):
            started = time.perf_counter()
            check = guard.check(text)
            times.append(time.perf_counter() - started)
            if check.error:
                raise RuntimeError(check.error.message)
        line = f"{model}: {spread(times)}, on up to 100 characters (target: median {target} ms)"
        met.append(report(median(times) * 1000 <= target, line))
    return all(met)


async def status_of(client: aiohttp.ClientSession, path: str, text: str) -> str:
    try:
        async with client.post(path, json={"input": text}) as response:
            return str((await response.json()).get("status", response.status))
    except (aiohttp.ClientError, TimeoutError) as error:
        return type(error).__name__


def unlimited(url: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0))


def throughput(options: argparse.Namespace) -> bool:
    """Requests go out on a schedule whatever the server does, and are timed from their slot."""
    texts = short_texts()

    async def load(url: str) -> list[tuple[str, float]]:
        async def timed(slot: float) -> tuple[str, float]:
            status = await status_of(client, "/v1/check/jailbreak", next(texts))
            return status, time.perf_counter() - slot

        async with unlimited(url) as client:
            started, tasks = time.perf_counter(), []
            for number in range(int(options.rate * options.seconds)):
                await asyncio.sleep((slot := started + number / options.rate) - time.perf_counter())
                tasks.append(asyncio.create_task(timed(slot)))
            return await asyncio.gather(*tasks)

    with serve_command("jailbreak", "--model", "learned/small") as (_, url):
        results = asyncio.run(load(url))
    lost = sum(status not in ("pass", "fail") for status, _ in results)
    times = [seconds for _, seconds in results]
    behind = median(times[-options.rate :])
    return report(
        not lost and behind < 0.1 and options.rate >= 200,
        f"throughput: {options.rate} learned/small checks a second for {options.seconds:g} s, "
        f"{lost} lost, {spread(times)}; median in the last second {behind * 1000:.1f} ms "
        "(target: 200 a second without falling behind)",
    )


def in_flight(options: argparse.Namespace) -> bool:
    statuses: Counter[str] = Counter()
    memory: list[float] = []

    async def load(url: str) -> None:
        end = time.monotonic() + options.seconds

        async def keep_asking() -> None:
            while time.monotonic() < end:
                status = await status_of(client, "/v1/check/rules", TEXT)
                statuses[status] += 1

        async def watch() -> None:
            for _ in range(4):
                await asyncio.sleep(options.seconds / 4)
                async with client.get("/metrics") as response:
                    for family in text_string_to_metric_families(await response.text()):
                        if family.name == "process_resident_memory_bytes":
                            memory.append(family.samples[0].value / 2**20)

        async with unlimited(url) as client:
            await asyncio.gather(watch(), *(keep_asking() for _ in range(500)))

    rules()
    with fake(Answer(json=CLEAN, delay=0.6)) as facts, serve_command("rules.yaml") as (_, url):
        asyncio.run(load(url))
    lost = statuses.total() - statuses["pass"]
    flat = bool(memory) and memory[-1] <= memory[0] * 1.05
    megabytes = ", ".join(f"{each:.0f}" for each in memory) or "unknown (Linux only)"
    return report(
        not lost and flat and facts["peak"] >= 500,
        f"in flight: {facts['peak']} at the provider at once, {statuses.total():,} checks in "
        f"{options.seconds:g} s, {lost} lost; MB after each quarter: {megabytes} "
        "(target: 500 for 60 s, none lost, memory within 5%)",
    )


def outage(options: argparse.Namespace) -> bool:
    def holds(name: str) -> bool:
        guard = faircall.Guard(rules(timeout=options.timeout))

        async def all_checks() -> list[faircall.Check]:
            return await asyncio.gather(*(guard.acheck(f"{TEXT} {n}") for n in range(1000)))

        checks = asyncio.run(all_checks())
        allowed = sum(check.allowed for check in checks)
        kinds = Counter(check.error.kind if check.error else check.status for check in checks)
        return report(
            not allowed,
            f"provider {name}: {allowed} of {len(checks):,} allowed, {dict(kinds)}; the slowest "
            f"took {max(check.latency for check in checks):.1f} s (target: none allowed)",
        )

    met = []
    troubles = {"failing": [Answer(status=500)], "hanging": [Answer(delay=600)]}
    for name, answers in (troubles | {"talking nonsense": NONSENSE}).items():
        with fake(*answers):
            met.append(holds(name))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        met.append(holds("down"))
    return all(met)


TARGETS: dict[str, Callable[[argparse.Namespace], bool]] = {
    "overhead": overhead,
    "learned": learned,
    "throughput": throughput,
    "in-flight": in_flight,
    "outage": outage,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure guards against their targets.")
    parser.add_argument("targets", nargs="*", help=f"{', '.join(TARGETS)}; default: all")
    parser.add_argument("--calls", type=int, default=2000, help="for overhead and learned")
    parser.add_argument("--seconds", type=float, default=60, help="for throughput and in-flight")
    parser.add_argument("--rate", type=int, default=200, help="checks a second, for throughput")
    parser.add_argument("--timeout", type=float, default=5, help="the guard's, for outage")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"{min(unknown)} is not a target")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        met = [TARGETS[name](options) for name in options.targets or TARGETS]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
