"""`learned` beside SetFit with its default settings, on the same encoder and the same cases.

    python -m benchmarks.setfit_peer --python VENV/bin/python web-search=freshqa.jsonl

Both are fitted on a few single-turn cases and tested on other groups. Times are CPU seconds to fit,
once the model is loaded; ours includes embedding the cases.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import faircall
from faircall.backends.classifier.fitting import Fitter
from faircall.backends.encoders.encoder import load_encoder
from faircall.datasets.cases import load_cases


def compare(decision, train, test, python):
    def fires(answer):
        return bool(decision.shape.fired(answer))

    def accuracy(given):
        return statistics.mean(g == fires(c.expected) for g, c in zip(given, test, strict=True))

    started = time.process_time()
    fit, _ = Fitter(decision, train, "base").fit()
    seconds = time.process_time() - started
    ours = [fires(fit.verdict(decision, case, on_disk=False)[0].labels) for case in test]
    cases = {"text": [c.text for c in train], "label": [int(fires(c.expected)) for c in train]}
    job = json.dumps({"train": cases, "test": [case.text for case in test]})
    worker = [python, Path(__file__).with_name("setfit_fit.py")]
    peer = json.loads(subprocess.check_output(worker, input=job, text=True))
    print(
        f"  {len(test)} test cases: accuracy {accuracy(ours):.3f} in {seconds:.1f} s; "
        f"SetFit {accuracy(peer['fired']):.3f} in {peer['seconds']:.0f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pairs", nargs="+", metavar="DEF=CASES")
    parser.add_argument("--python", required=True, help="A Python that has setfit.")
    parser.add_argument("--labels", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        load_encoder("base")
        usual, os.environ["XDG_CACHE_HOME"] = Path.home() / ".cache", empty
        os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
        for pair in arguments.pairs:
            reference, _, file = pair.partition("=")
            decision = faircall.load(reference)
            cases = [case for case in load_cases(decision, file) if not case.context]
            train = random.Random(arguments.seed).sample(cases, arguments.labels)
            seen = {case.cluster for case in train}
            print(pair)
            compare(decision, train, [c for c in cases if c.cluster not in seen], arguments.python)


if __name__ == "__main__":
    main()
