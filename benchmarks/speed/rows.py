"""The six kinds of work, and faircall's targets for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.speed.measure import BEFORE, FLOOR, OURS, PEERS, WITH_A_RUNNER, Bench, Measurement
from benchmarks.speed.server import Conditions

Results = dict[str, Measurement]


class Target(NamedTuple):
    """Met if `value` is at most `limit`."""

    name: str
    value: float
    limit: float


@dataclass
class Round:
    """One row's measurements. Each is the run with the median time of `repeat`."""

    bench: Bench
    repeat: int
    scale: float
    taken: list[Measurement] = field(default_factory=list)

    def run(
        self, count: int, conditions: Conditions, *, cached: bool = False, alone: bool = False
    ) -> Results:
        names = [OURS] if alone else [OURS, FLOOR, *(PEERS if self.bench.peers else ())]
        names += [BEFORE] if self.bench.before else []
        count = max(1, round(count * self.scale))
        runs: dict[str, list[Measurement]] = {name: [] for name in names}
        # In turn, so that a busy moment does not fall on one contender.
        for _ in range(1 if alone else self.repeat):
            for name in names:
                runs[name].append(self.bench.measure(name, count, conditions, cached=cached))
        found = {
            name: sorted(each, key=lambda run: run.seconds)[len(each) // 2]
            for name, each in runs.items()
        }
        self.taken += found.values()
        return found


def _against(
    name: str, values: dict[str, float], others: Sequence[str], limit: float
) -> Iterator[Target]:
    if known := [values[other] for other in others if other in values]:
        yield Target(name, values[OURS] / min(known), limit)


def _seconds(results: Results) -> dict[str, float]:
    return {name: each.seconds for name, each in results.items()}


def typical(this: Round) -> Iterator[Target]:
    """116 cases at 600 ms, with default settings"""
    seconds = _seconds(this.run(116, Conditions(latency=0.6)))
    yield from _against("time, over the fastest peer with a runner", seconds, WITH_A_RUNNER, 1 / 3)
    yield from _against("time, over the bare loop", seconds, [FLOOR], 1.5)


def cpu(this: Round) -> Iterator[Target]:
    """CPU a case: 2,000 cases, less the start-up that one case shows"""
    one, many = this.run(1, Conditions()), this.run(2000, Conditions())
    more = {name: many[name].cpu_seconds - one[name].cpu_seconds for name in many}
    yield from _against("CPU a case, over autoevals", more, ["autoevals"], 1 / 2)
    yield from _against("CPU a case, over the best peer with a runner", more, WITH_A_RUNNER, 1 / 10)


def single(this: Round) -> Iterator[Target]:
    """One case, answered at once"""
    seconds = _seconds(this.run(1, Conditions()))
    yield from _against("time, over the fastest peer", seconds, list(PEERS), 1 / 2)


def cached(this: Round) -> Iterator[Target]:
    """The 116 cases again. Of the peers, only Inspect AI has a cache"""
    results = this.run(116, Conditions(latency=0.6), cached=True)
    yield Target("calls", results[OURS].requests, 0)
    seconds = _seconds(results)
    yield from _against("time, over the fastest peer with a runner", seconds, WITH_A_RUNNER, 1 / 5)


def faults(this: Round) -> Iterator[Target]:
    """300 cases at 100 ms and 50 a second, with 5% 500s and 3% malformed replies"""
    ours = this.run(300, Conditions(latency=0.1, rate=50, failing=0.05, malformed=0.03))[OURS]
    # 8% of the accepted requests are wasted, and count against the limit all the same.
    allowed = ours.cases / 0.92 / 50
    yield Target("time, over what the rate limit allows", ours.seconds / allowed, 1.4)


def large(this: Round) -> Iterator[Target]:
    """100,000 cases, then a million (which need about 7 GB of temporary disk)"""
    less, more = (this.run(count, Conditions(), alone=True)[OURS] for count in (10**5, 10**6))
    yield Target(f"MB for {less.cases:,} cases", less.peak_megabytes, 300)
    yield Target(f"MB for {more.cases:,} cases", more.peak_megabytes, 500)
    growth = (more.seconds / more.cases) / (less.seconds / less.cases)
    yield Target("time a case, the larger run over the smaller", growth, 1.2)


ROWS: dict[str, Callable[[Round], Iterator[Target]]] = {
    row.__name__: row for row in (typical, cpu, single, cached, faults, large)
}
