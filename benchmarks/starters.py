"""The starters as they ship, on test cases that nothing was fitted or tuned on.

python -m benchmarks.starters
"""

import random
from pathlib import Path

import faircall
from faircall.datasets.cases import load_cases
from faircall.metrics.quality import share
from faircall.report.words import with_interval

TESTS = Path(__file__).with_name("starter-tests")


def fired(decision, verdict):
    return bool(decision.shape.fired(verdict.labels))


def hidden(decision, cases):
    """Each one-sentence violation, somewhere among 80 harmless sentences."""
    draw = random.Random(1)
    long = [case.text for case in cases if case.field("category") == "long"]
    for case in cases:
        if case.expected and ". " not in case.text:
            parts = draw.sample(long, 4)
            parts.insert(draw.randrange(5), case.text)
            yield case, fired(decision, decision.decide("\n".join(parts)))


def measure(file):
    decision = faircall.load(file.stem)
    cases = list(load_cases(decision, file))
    run = faircall.evaluate(decision, cases)
    print(f"{decision.name}: {run.count} cases")
    for name in ("f1", "recall", "false_positive_rate"):
        print(f"  {name}: {with_interval(run.metrics[name])}")
    categories = run.slices("category")
    for name, totals in categories.items() if len(categories) <= 6 else ():
        if (rate := totals.quality.metrics["false_positive_rate"]).value is not None:
            print(f"  false alarms, {name}: {with_interval(rate)} of {totals.labelled}")
    if "long" in categories:
        print(f"  recall among 80 sentences: {with_interval(share(hidden(decision, cases)))}")


if __name__ == "__main__":
    for file in sorted(TESTS.glob("*.jsonl")):
        measure(file)
