"""What the reports say of a run, whatever their format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from faircall.evaluation.run import Run
from faircall.evaluation.runner import NOT_RUN
from faircall.evaluation.totals import HEADLINES
from faircall.report.words import counted, duration, figure, money

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Change, Comparison


class Standing(NamedTuple):
    tone: str
    """"good", "bad", "warn", or "plain" where nothing was required."""
    text: str


def headline_names(run: Run) -> Sequence[str]:
    if run.quality.baseline_answer is not None or run.error_count == run.count:
        return HEADLINES[run.decision.shape]
    return [name for name in ("mean", "call_rate", "flag_rate") if name in run.metrics]


def standing(run: Run) -> Standing:
    """Whether the run passed, in a few words."""
    if run.missing_count:
        return Standing("warn", f"{run.missing_count:,} without a verdict")
    gates = run.gates
    if missed := sum(not gate.met for gate in gates):
        return Standing("bad", f"{missed} of {counted(len(gates), 'requirement')} missed")
    if (against := baseline_line(run)) and against.tone == "bad":
        return Standing("bad", "Worse than the baseline")
    if gates:
        return Standing("good", f"{counted(len(gates), 'requirement')} met")
    return Standing("plain", "No requirements")


def baseline_line(run: Run) -> Standing | None:
    """How the run did against its baseline, if it had one."""
    if (found := run.header.attachments.get("comparison")) is None:
        return None
    tone = {"better": "good", "worse": "bad"}.get(found["verdict"], "plain")
    return Standing(tone, f"Against the baseline. {found['sentence']}")


def error_lines(run: Run) -> list[str]:
    """Why verdicts are missing: each kind of error once, with an example."""
    lines = [f"The run stopped. {run.header.stopped}"] if run.header.stopped else []
    kinds = dict(run.totals.error_kinds)
    for trial in run.having("error"):
        assert trial.error is not None
        error, count = trial.error, kinds.pop(trial.error.kind, 0)
        if count and error.kind != NOT_RUN and error.message != run.header.stopped:
            lines.append(f"{count:,} {error.kind}, such as {trial.case.id}: {error.message}")
        if not kinds:
            break
    if unreached := run.missing_count - run.error_count:
        lines.append(f"The run is unfinished: it never reached {counted(unreached, 'case')}.")
    return lines


def worst_labels(run: Run, limit: int) -> list[str]:
    """The labels worth a table, in their own order; past `limit`, those with most mistakes."""
    counts = run.quality.label_counts
    if len(counts) < 2 or not run.quality.confusion:
        return []
    if len(counts) <= limit:
        return list(counts)
    return sorted(counts, key=lambda label: -(counts[label].fp + counts[label].fn))[:limit]


def families(runs: Sequence[Run]) -> dict[tuple[str, ...], list[tuple[int, Run]]]:
    """A grid's runs, numbered from 1, grouped by the metrics that sum them up."""
    found: dict[tuple[str, ...], list[tuple[int, Run]]] = {}
    for number, run in enumerate(runs, 1):
        found.setdefault(tuple(headline_names(run)[:3]), []).append((number, run))
    return found


def signed(value: float | None) -> str:
    """A difference, with its sign."""
    text = figure(value)
    return f"+{text}" if value and value > 0 and float(text) else text


def running_costs(comparison: "Comparison") -> list[tuple[str, str, str]]:
    """Latency and cost, each with its name, before and after."""
    old, new = (money(None if cost is None else cost * 1000) for cost in comparison.cost)
    before, after = map(duration, comparison.latency)
    return [("Latency", before, after), ("Cost per 1,000", old, new)]


def search_line(search: dict[str, Any]) -> str:
    """An `improve` run in a sentence."""
    effort = f"{counted(len(search['steps']), 'step')} and {counted(search['calls'], 'call')}"
    found = "a reliable" if search["reliable"] else "no reliable"
    return f"The search took {effort}, and found {found} gain."


def worst_first(comparison: "Comparison") -> "list[Change]":
    order = ("broken", "fixed", "changed")
    return sorted(comparison.changes, key=lambda change: order.index(change.kind))
