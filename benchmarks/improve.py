"""The held-out gain of `faircall improve` on a case file.

    python -m benchmarks.improve web-search CASES --model local --calls 250

`--calls` is for the search alone, as in `benchmarks.gepa_peer`; the final test is on top of it.
"""

import argparse
import json
import sys

import faircall
from faircall.core.loop import wait_for
from faircall.datasets.cases import load_cases
from faircall.optimize.improvement import Improver
from faircall.optimize.splits import Splits


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("definition")
    parser.add_argument("cases")
    parser.add_argument("--model", default="local")
    parser.add_argument("--calls", type=int, default=250)
    parser.add_argument("--goal")
    parser.add_argument("--no-reason", action="store_true")
    parser.add_argument("--out", default="improved.yaml")
    arguments = parser.parse_args()

    decision = faircall.load(arguments.definition).replace(model=arguments.model)
    if arguments.no_reason:
        decision = decision.replace(reason=False)
    test = Splits.of(decision, load_cases(decision, arguments.cases)).test
    calls = arguments.calls + 2 * len(test)
    options = {"max_calls": calls, "goal": arguments.goal, "store": faircall.Store()}
    improver = Improver(decision, arguments.cases, options, lambda s: print(s, file=sys.stderr))
    found = wait_for(improver.run())
    found.save(arguments.out, force=True)
    metrics = found.comparison.as_dict()["metrics"]
    summary = {
        "search_calls": found.search_calls,
        "test_cases": found.comparison.paired,
        "reliable": found.reliable,
        "p_value": found.comparison.p_value,
        "metrics": {name: figure for name, figure in metrics.items() if "." not in name},
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
