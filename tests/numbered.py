"""Cases whose right score follows from their text, and command lines run as processes."""

import os
import re
import subprocess
import sys
import time

from tests.samples import JUDGE, write_cases, write_definition


def cases(count):
    return [{"input": f"Review number {n}", "expected": n % 5 + 1} for n in range(count)]


def write_job(count, **changes):
    write_cases("cases.jsonl", cases(count))
    return write_definition("judge.yaml", JUDGE, cases="cases.jsonl", **changes)


def number(text):
    return int(re.search(r"Review number (\d+)", str(text))[1])


def rightly(seen):
    return {"reason": "Because.", "score": number(seen.text) % 5 + 1}


def start(*arguments, **options):
    command = [sys.executable, "-m", "faircall", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, env=os.environ, **pipes, **options)


def until(condition):
    """The limit only keeps a broken test from hanging."""
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.001)
