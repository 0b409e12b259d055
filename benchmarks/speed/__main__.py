"""Time faircall, its peers and a bare aiohttp loop against one loopback server.

Every figure is of a whole process; faircall's includes storing the run and printing its summary.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed.measure import (
    BEFORE,
    FLOOR,
    HERE,
    OURS,
    PEERS,
    Bench,
    Measurement,
    peers_python,
)
from benchmarks.speed.rows import ROWS, Round, Target
from benchmarks.speed.server import Conditions


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    add("--peers", type=Path, default=HERE / ".venv", help="their environment; made if missing")
    add("--no-peers", action="store_true", help="run only faircall and the bare loop")
    add("--before", type=Path, help="the src folder of an earlier checkout, to time as well")
    add("--repeat", type=int, default=3, help="runs of each; the median counts (default: 3)")
    add("--scale", type=float, default=1.0, help="multiply every number of cases by this")
    add("--out", type=Path, help="also write the figures as JSON")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    if given.repeat < 1 or not given.scale > 0:
        parser.error("--repeat and --scale must be above 0")
    return given


def show(title: str, taken: list[Measurement], targets: list[Target]) -> None:
    print(f"\n## {title}\n")
    print("| Tool | Cases | No verdict | Requests | Time, s | CPU, s | Peak, MB |")
    print("|---" + "|--:" * 6 + "|")
    for m in taken:
        counts = f"{m.cases:,} | {m.cases - m.verdicts:,} | {m.requests:,}"
        costs = f"{m.seconds:.2f} | {m.cpu_seconds:.2f} | {m.peak_megabytes:.0f}"
        print(f"| {m.contender} | {counts} | {costs} |")
    print()
    for name, value, limit in targets:
        verdict = "Met" if value <= limit else "MISSED"
        print(f"- {verdict}: {name} is {value:.3g} (at most {limit:.3g})", flush=True)


def main() -> int:
    given = arguments()
    machine = f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}; load {os.getloadavg()[0]:.1f}; scale {given.scale:g}")
    rows, missed = {}, False
    with tempfile.TemporaryDirectory() as home:
        peers = None if given.no_peers else peers_python(given.peers)
        bench = Bench(peers, Path(home), given.before and given.before.absolute())
        # One untimed run each, which compiles its modules and fills whatever it keeps on disk.
        for name in (OURS, FLOOR, *(PEERS if peers else ()), *[BEFORE] * bool(given.before)):
            if bench.measure(name, 1, Conditions()).verdicts != 1:
                raise RuntimeError(f"{name} does not understand the server's replies.")
        for name in given.rows or ROWS:
            this = Round(bench, given.repeat, given.scale)
            targets = list(ROWS[name](this))
            lost = sum(m.cases - m.verdicts for m in this.taken if m.contender == OURS)
            targets.append(Target("cases without a verdict", lost, 0))
            ours, before = ([m for m in this.taken if m.contender == x] for x in (OURS, BEFORE))
            targets += [
                Target(f"time of {new.cases:,}, over before", new.seconds / old.seconds, 1.1)
                for new, old in zip(ours, before, strict=False)
            ]
            show(f"{name}: {ROWS[name].__doc__}", this.taken, targets)
            missed |= any(target.value > target.limit for target in targets)
            rows[name] = {
                "measurements": [asdict(each) for each in this.taken],
                "targets": [target._asdict() for target in targets],
            }
    if given.out:
        found = {"machine": machine, "scale": given.scale, "rows": rows}
        given.out.write_text(json.dumps(found, indent=2) + "\n")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
