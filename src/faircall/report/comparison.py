"""The tables and lines of a comparison, for every format."""

from collections.abc import Iterator
from typing import Any

from faircall.core.errors import excerpt
from faircall.core.verdict import Trial
from faircall.evaluation.comparison import Change, Comparison
from faircall.metrics.measures import direction
from faircall.metrics.quality import Metric
from faircall.report.table import Cell, Table, Tone
from faircall.report.words import (
    counted,
    duration,
    explanation,
    figure,
    per_thousand,
    result,
    signed,
    title,
)


def differences(comparison: Comparison) -> Table:
    """The overall metrics, the deciding one and any regressions, then latency and cost."""
    listed = {
        name: d
        for name, d in comparison.metrics.items()
        if name in (comparison.metric, *comparison.regressions)
        or ("." not in name and (d.before, d.after) != (None, None))
    }
    ends = [abs(end) for d in listed.values() for end in (d.low, d.difference, d.high) if end]
    reach = max(ends, default=1) * 1.04
    rows: list[list[str | Cell]] = []
    for name, d in listed.items():
        tone: Tone = "strong" if name == comparison.metric else "plain"
        named = title(comparison.after.decision, name)
        texts = (figure(d.before), figure(d.after), signed(d.difference))
        span = "" if d.low is None else f"{signed(d.low)} to {signed(d.high)}"
        metric = Metric(d.difference, d.low, d.high, comparison.paired) if span else None
        rows.append(
            [
                # A label's metric is named after the label, which is users' text.
                Cell(user=named, tone=tone) if "." in name else Cell(named, tone),
                *(Cell(text, tone) for text in texts),
                Cell(
                    span,
                    _tone(direction(comparison.after.decision, name), d.low, d.high),
                    metric=metric,
                    axis=(-reach, reach),
                ),
            ]
        )
    rows.append(["Latency", *map(duration, comparison.latency), "", ""])
    rows.append(["Cost per 1,000", *map(per_thousand, comparison.cost), "", ""])
    return Table("", ["Metric", "Before", "After", "Difference", "95% interval"], rows, range(1, 5))


def _tone(better: int, low: float | None, high: float | None) -> Tone:
    """A difference is coloured only where its interval excludes zero."""
    if low is None or high is None or low <= 0 <= high or not better:
        return "muted"
    return "good" if low * better > 0 else "bad"


def changes_by_kind(comparison: Comparison) -> dict[str, list[Change]]:
    """The cases whose verdict changed, the broken ones first."""
    kinds = ("broken", "fixed", "changed")
    return {kind: [c for c in comparison.changes if c.kind == kind] for kind in kinds}


def changes(comparison: Comparison, limit: int) -> Iterator[Table]:
    """A table for each kind of change, with its first `limit` cases."""
    decision = comparison.after.decision

    def verdict(trial: Trial) -> Cell:
        return Cell(user=result(decision, trial), note=excerpt(explanation(trial), 100))

    for kind, found in changes_by_kind(comparison).items():
        rows = [
            [
                Cell(user=excerpt(change.after.case.text, 120), note=change.after.case.id),
                Cell(user=decision.shape.shown(change.after.case.expected)),
                *map(verdict, (change.before, change.after)),
            ]
            for change in found[:limit]
        ]
        if rows:
            cut = f" (the first {limit})" if len(found) > limit else ""
            columns = ["Case", "Expected", "Before", "After"]
            yield Table(f"{kind.capitalize()}: {len(found):,}{cut}", columns, rows)


def paired_line(comparison: Comparison) -> str:
    counts = f"{len(comparison.fixed):,} fixed, {len(comparison.broken):,} broken"
    test = "" if comparison.p_value is None else f"; p = {comparison.p_value:.2g}"
    return f"{counted(comparison.paired, 'case')} paired: {counts}{test}."


def left_out(comparison: Comparison) -> dict[str, list[str]]:
    """The ids of the cases that are in no figure, by reason."""
    reasons = {
        "without a verdict in one of the runs": comparison.errored,
        "whose text changed": comparison.edited,
        "only in the run before": comparison.only_before,
        "only in the run after": comparison.only_after,
    }
    return {why: ids for why, ids in reasons.items() if ids}


def notes(comparison: Comparison) -> Iterator[str]:
    """The comparison's notes, then the cases left out. They may hold users' text."""
    yield from comparison.notes
    for why, ids in left_out(comparison).items():
        some = ", ".join(ids[:3]) + ", …" * (len(ids) > 3)
        yield f"Left out: {counted(len(ids), 'case')} {why} ({some})."


def search_line(search: dict[str, Any]) -> str:
    """An `improve` run in a sentence."""
    effort = f"{counted(len(search['steps']), 'step')} and {counted(search['calls'], 'call')}"
    found = "a reliable" if search["reliable"] else "no reliable"
    return f"The search took {effort}, and found {found} gain."


def search_steps(search: dict[str, Any]) -> Table:
    rows: list[list[str | Cell]] = []
    for step in search["steps"]:
        figures = f"{step['calls']:,}", f"{step['cases']:,}", Cell(figure(step["value"]), "strong")
        rows.append([Cell(user=step["change"]), *figures, Cell(user=step["fate"])])
    return Table("", ["Change", "Calls so far", "Cases", "Score", "Fate"], rows, range(1, 4))
