"""What checking for follow-up questions adds to a whole `eval` of 116 cases, on a 600 ms fake.

python -m benchmarks.follow_ups
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from statistics import median

from tests.fake import Provider
from tests.samples import SEARCH, write_cases, write_definition


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), Provider() as provider:
        provider.strict, provider.latency = False, 0.6
        # The fake never calls the tool, so every case needs the second call.
        write_cases("cases.jsonl", [{"input": f"text {n}", "expected": "ask"} for n in range(116)])

        def seconds(follow_up):
            write_definition("d.yaml", SEARCH, cases="cases.jsonl", follow_up=follow_up)
            command = [sys.executable, "-m", "faircall", "eval", "d.yaml", "--no-cache"]
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | provider.env, check=True, capture_output=True)
            return time.perf_counter() - started

        without, checked = (median(seconds(on) for _ in range(3)) for on in (False, True))
    print(f"{without:.2f} s without, {checked:.2f} s with: {checked / without:.2f} times")


if __name__ == "__main__":
    main()
