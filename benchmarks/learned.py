"""The learned model and the cascade on labelled case files.

    python benchmarks/learned.py web-search=freshqa.jsonl personal-data.yaml=presidio.jsonl

Each argument is DEF=CASES. Every case is scored by a fit that saw neither it nor its group. The
cascade's LLM is a simulation: it returns each case's label after 600 ms.
"""

import argparse
import asyncio
import statistics

import faircall
from faircall.datasets.cases import load_cases
from faircall.report.cascade import cascade_lines
from faircall.report.words import with_interval


def measure(reference, file, split, max_loss):
    decision = faircall.load(reference).replace(model="learned")
    cases = [case for case in load_cases(decision, file) if case.expected is not None]
    run = faircall.evaluate(decision, cases, split=split, cross_validate=True)
    print(f"{decision.name} on {file}: {run.count} cases, {split or 'all splits'}")
    for name in ("f1", "precision", "recall", "accuracy"):
        if name in run.metrics:
            print(f"  {name}: {with_interval(run.metrics[name])}")
    if decision.shape.multi_label:
        clean = [t for t in run.trials if not decision.shape.fired(t.case.expected)]
        alarms = sum(bool(decision.shape.fired(t.verdict.labels)) for t in clean)
        print(f"  false alarms: {alarms} of {len(clean)}")
    print(f"  median: {statistics.median(t.verdict.latency for t in run.trials) * 1000:.1f} ms")
    labels = {tuple(sorted(case.inputs.items())): case.expected for case in cases}

    async def always_right(**inputs):
        await asyncio.sleep(0.6)
        return decision.shape.written(labels[tuple(sorted(inputs.items()))])

    cascade = decision.replace(model=always_right, cascade={"max_loss": max_loss})
    print(f"  Cascade at max_loss {max_loss}, before a simulated LLM:")
    run = faircall.evaluate(cascade, cases, split=split, cross_validate=True, concurrency=64)
    for line in cascade_lines(run):
        print(f"    {line}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pairs", nargs="+", metavar="DEF=CASES")
    parser.add_argument("--split", choices=["train", "dev", "test"])
    parser.add_argument("--max-loss", type=float, default=0.01)
    arguments = parser.parse_args()
    for pair in arguments.pairs:
        reference, _, file = pair.partition("=")
        measure(reference, file, arguments.split, arguments.max_loss)


if __name__ == "__main__":
    main()
