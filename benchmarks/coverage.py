"""A simulation: how often 95% intervals hold the truth, and how often equal models are called
different.

    python -m benchmarks.coverage --runs 1000

Each scenario draws cases and two models' verdicts from a known process. The truth is the metric
on 400,000 cases from the same process.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

import faircall
from faircall.metrics.paired import Pair
from faircall.metrics.quality import quality, values
from faircall.metrics.tally import Cell, Sample

SHAPES = {
    "flags": ({"flags": ["x"]}, [(), ("x",)], ("accuracy", "precision", "recall", "f1")),
    "choice": ({"choice": ["a", "b", "c"]}, [("a",), ("b",), ("c",)], ("accuracy", "f1")),
    "scale": ({"scale": {1: "", 5: ""}}, [1, 2, 3, 4, 5], ("mae", "bias", "kappa", "spearman")),
}


@dataclass
class Scenario:
    name: str
    shape: str
    cases: int
    shares: tuple[float, ...]
    largest_group: int = 1

    def draw(self, random, cases, skills):
        """A Sample for each skill. Paraphrases share a label, and mostly a verdict."""
        _, answers, _ = SHAPES[self.shape]
        count = len(answers)
        group = np.repeat(np.arange(cases), random.integers(1, self.largest_group + 1, cases))[
            :cases
        ]
        wanted = random.choice(count, cases, p=self.shares)[group]
        hard = random.normal(size=cases)[group]
        cells = [Cell(w, a) for w in answers for a in answers]
        samples = []
        for skill in skills:
            luck = 0.8 * random.normal(size=cases)[group] + 0.4 * random.normal(size=cases)
            wrong = 0.6 * hard + luck > skill
            if self.shape == "scale":
                step = random.choice([-2, -1, 1, 2], cases, p=[0.05, 0.35, 0.5, 0.1])[group]
                actual = np.clip(wanted + wrong * step, 0, count - 1)
            else:
                actual = (wanted + wrong * random.integers(1, count, cases)[group]) % count
            samples.append(Sample(cells, wanted * count + actual, group, np.ones(cases)))
        return samples


EVEN = (0.2,) * 5
SCENARIOS = [
    Scenario("flags, 200 cases", "flags", 200, (0.6, 0.4)),
    Scenario("flags, 30 cases", "flags", 30, (0.6, 0.4)),
    Scenario("flags, 300 cases in groups of 1 to 7", "flags", 300, (0.6, 0.4), 7),
    Scenario("flags, 200 cases, 5% positive", "flags", 200, (0.95, 0.05)),
    Scenario("choice, 200 cases", "choice", 200, (0.5, 0.3, 0.2)),
    Scenario("choice, 200 cases, one label at 4%", "choice", 200, (0.6, 0.36, 0.04)),
    Scenario("scale, 200 cases", "scale", 200, EVEN),
    Scenario("scale, 30 cases", "scale", 30, EVEN),
    Scenario("scale, 300 cases in groups of 1 to 7", "scale", 300, EVEN, 7),
]


def simulate(scenario, runs, seed=0):
    """Coverage of single and of paired intervals by metric, and the rate of false findings."""
    document, _, names = SHAPES[scenario.shape]
    decision, random = faircall.load(document), np.random.default_rng(seed)
    weak, strong = (0.0, 0.4) if scenario.shape == "scale" else (0.9, 1.3)
    before, after = (
        values(decision, sample.cells, sample.totals())
        for sample in scenario.draw(random, 400_000, (weak, strong))
    )
    single, paired, called = defaultdict(list), defaultdict(list), []
    for _ in range(runs):
        first, twin, second = scenario.draw(random, scenario.cases, (weak, weak, strong))
        metrics = quality(decision, first).metrics
        differences = Pair.of(decision, first, second).differences()
        for name in names:
            if (found := metrics[name]).low is not None:
                single[name].append(found.low <= before[name] <= found.high)
            if (found := differences[name]).low is not None:
                paired[name].append(found.low <= after[name] - before[name] <= found.high)
        # A finding needs the interval as well, so the test alone is an upper bound.
        called.append(Pair.of(decision, first, twin).p_value(names[0]) <= 0.05)
    rates = [{name: np.mean(hits) for name, hits in side.items()} for side in (single, paired)]
    return *rates, np.mean(called)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Scenario | Intervals | Paired intervals | Equal models called different |")
    print("|---|---|---|---|")
    for scenario in SCENARIOS:
        *rates, called = simulate(scenario, arguments.runs, arguments.seed)
        cells = [", ".join(f"{name} {rate:.1%}" for name, rate in side.items()) for side in rates]
        print(f"| {scenario.name} | {' | '.join(cells)} | {called:.1%} |", flush=True)


if __name__ == "__main__":
    main()
