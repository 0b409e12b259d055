"""A unified diff as rows of two sides, with the changed words marked."""

import re
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

Side = list[tuple[str, bool]]
"""Pieces of a line, each with whether it changed."""

_MOST_WORDS = 2000  # Matching takes quadratic time, so longer lines are marked whole.


class Row(NamedTuple):
    kind: str
    """"same", "changed", or "gap" for lines left out."""
    before: Side
    after: Side


def side_by_side(diff: str) -> list[Row]:
    lines = diff.split("\n")
    first = next((n + 1 for n, line in enumerate(lines) if line.startswith("@@")), 0)
    rows = []
    for changed, block in groupby(filter(None, lines[first:]), lambda line: line[0] in "+-"):
        found = list(block)
        if changed:
            old, new = ([line[1:] for line in found if line[0] == sign] for sign in "-+")
            rows += [_changed(*pair) for pair in zip_longest(old, new)]
        else:
            rows += [_same(line) for line in found]
    return rows


def _same(line: str) -> Row:
    if line.startswith("@@"):
        return Row("gap", [], [])
    return Row("same", [(line[1:], False)], [(line[1:], False)])


def _changed(before: str | None, after: str | None) -> Row:
    old, new = (re.findall(r"\s+|\S+\s*", line or "") for line in (before, after))
    if before is None or after is None or len(old) + len(new) > _MOST_WORDS:
        sides = ([] if line is None else [(line, False)] for line in (before, after))
        return Row("changed", *sides)
    steps = SequenceMatcher(None, [w.strip() for w in old], [w.strip() for w in new]).get_opcodes()
    return Row(
        "changed",
        [("".join(old[a:b]), step != "equal") for step, a, b, _, _ in steps],
        [("".join(new[c:d]), step != "equal") for step, _, _, c, d in steps],
    )
