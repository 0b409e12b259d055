"""A simulation: how often `improve` claims a gain when the labels are shuffled.

    python -m benchmarks.shuffled --seeds 100

The fake model's verdict is a coin toss fixed by the prompt and the case, so every candidate
scores differently on dev and none is truly better.
"""

import argparse
import os
import random

import faircall
from tests.fake import Provider
from tests.simulated import coin

DEFINITION = {"model": "openai/simulated", "instructions": "Check it.", "flags": ["urgent"]}


def respond(seen):
    if seen.schema is None:
        return f"Take {'much ' * (1 + int(9 * coin(seen.text)))}more care."
    return {"urgent": coin(seen.system, seen.turns) < 0.5}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=100)
    seeds = parser.parse_args().seeds
    changed = claimed = 0
    with Provider() as provider:
        os.environ.update(provider.env)
        provider.strict = False
        provider.respond(respond)
        for seed in range(seeds):
            labels = random.Random(seed).sample([True, False] * 75, 150)
            cases = [{"input": f"text {seed} {n}", "expected": x} for n, x in enumerate(labels)]
            found = faircall.improve(faircall.load(DEFINITION), cases, max_calls=500, seed=seed)
            changed += found.decision is not found.start
            claimed += found.reliable
            provider.requests.clear()
    print(f"Of {seeds} searches, {changed} found a winner on dev, and {claimed} claimed a gain.")


if __name__ == "__main__":
    main()
