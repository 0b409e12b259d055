"""Runs one command line again for each line of input, in a forked child, to spare the start-up.

It prints each child's process id, and then its exit status.
"""

import os
import sys
from importlib import import_module

from faircall.cli import main

for module in ("aiohttp", "faircall.cli.evaluate", "faircall.report.exports", "numpy"):
    import_module(module)

while sys.stdin.readline():
    if not (child := os.fork()):
        os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        main(sys.argv[1:])
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
