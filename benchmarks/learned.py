"""The learned model and the cascade on labelled case files.

    python benchmarks/learned.py web-search=freshqa.jsonl personal-data.yaml=presidio.jsonl

Each argument is DEF=CASES. The classifier is fitted on those cases alone, and every case is scored
by a fit that saw neither it nor its group. The cascade's LLM is a simulation: it returns each
case's label after 600 ms.
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
from pathlib import Path

import faircall
from faircall.datasets.case_fields import case_record
from faircall.datasets.cases import load_cases
from faircall.report.cascade import cascade_lines
from faircall.report.words import with_interval


def quality(decision, run):
    """Spearman for a scale, and else the accuracy of whether anything fires."""
    if "spearman" in run.metrics:
        return run.metrics["spearman"].value
    fired = decision.shape.fired
    return statistics.mean(
        bool(fired(t.verdict.labels)) == bool(fired(t.case.expected)) for t in run.trials
    )


def from_few(decision, cases, count):
    """The mean quality on the other groups, of ten fits on `count` cases drawn at random."""
    found, draw = [], random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        while len(found) < 10:
            few, file = draw.sample(cases, count), Path(folder, "few.jsonl")
            file.write_text("\n".join(json.dumps(case_record(decision, case)) for case in few))
            seen = {case.cluster for case in few}
            rest = [case for case in cases if case.cluster not in seen]
            if labels(decision, few) == labels(decision, cases):
                run = faircall.evaluate(decision.replace(cases=file), rest)
                found.append(quality(decision, run))
    return statistics.mean(found)


def labels(decision, cases):
    return {label for case in cases for label in decision.shape.fired(case.expected)}


def cascade(decision, cases, encoder, max_loss):
    known = {tuple(sorted(case.inputs.items())): case.expected for case in cases}

    async def always_right(**inputs):
        await asyncio.sleep(0.6)
        return decision.shape.written(known[tuple(sorted(inputs.items()))])

    staged = decision.replace(
        model=always_right, cascade={"encoder": encoder, "max_loss": max_loss}
    )
    return cascade_lines(faircall.evaluate(staged, cases, concurrency=64))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pairs", nargs="+", metavar="DEF=CASES")
    parser.add_argument("--encoder", default="base")
    parser.add_argument("--labels", type=int, help="Also fit on only so many cases.")
    parser.add_argument("--max-loss", type=float, help="Also run a cascade.")
    arguments = parser.parse_args()
    for pair in arguments.pairs:
        reference, _, file = pair.partition("=")
        model = f"learned/{arguments.encoder}"
        decision = faircall.load(reference).replace(model=model, cases=None, thresholds=None)
        cases = [case for case in load_cases(decision, file) if case.expected is not None]
        run = faircall.evaluate(decision, cases)
        median = statistics.median(t.verdict.latency for t in run.trials) * 1000
        print(f"{pair}: {run.count} cases, quality {quality(decision, run):.3f}, {median:.1f} ms")
        if "f1" in run.metrics:
            print(f"  F1: {with_interval(run.metrics['f1'])}")
        if arguments.labels:
            print(f"  From {arguments.labels}: {from_few(decision, cases, arguments.labels):.3f}")
        if arguments.max_loss is not None:
            print(*cascade(decision, cases, arguments.encoder, arguments.max_loss), sep="\n")


if __name__ == "__main__":
    main()
