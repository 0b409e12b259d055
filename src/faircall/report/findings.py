"""The status and summary lines of a run, shared by all report formats."""

from collections.abc import Sequence

from faircall.evaluation.run import Run
from faircall.evaluation.runner import NOT_RUN
from faircall.report.table import Cell, Tone
from faircall.report.words import counted, duration, money


def headline_names(run: Run) -> Sequence[str]:
    if run.quality.baseline_answer is not None or run.error_count == run.count:
        return run.decision.shape.headline
    return [name for name in ("mean", run.decision.shape.rate) if name in run.metrics]


def standing(run: Run) -> Cell:
    """Whether the run passed, in a few words."""
    if run.missing_count:
        return Cell(f"{run.missing_count:,} without a verdict", "warn")
    gates = run.gates
    if missed := sum(not gate.met for gate in gates):
        return Cell(f"{missed} of {counted(len(gates), 'requirement')} missed", "bad")
    if (against := baseline_line(run)) and against.tone == "bad":
        worse = run.header.attachments["comparison"]["verdict"] == "worse"
        return Cell("Worse than the baseline" if worse else "Baseline not met", "bad")
    if gates:
        return Cell(f"{counted(len(gates), 'requirement')} met", "good")
    return Cell("No requirements")


def baseline_line(run: Run) -> Cell | None:
    """How the run did against its baseline, if it had one."""
    if (found := run.header.attachments.get("comparison")) is None:
        return None
    tone: Tone = "good" if found["verdict"] == "better" else "plain"
    text = f"Against the baseline. {found['shortfall'] or found['sentence']}"
    return Cell(tone=tone if found["passed"] else "bad", user=text)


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


def missing_line(run: Run) -> str:
    total = run.count - run.error_count + run.missing_count
    return f"No verdict for {run.missing_count:,} of {total:,}. They are in no metric."


def size_line(run: Run) -> str:
    repeat = run.header.repeat
    size = counted(run.count // repeat, "case") + f", {repeat} times each" * (repeat > 1)
    return size + f", {run.totals.cached:,} from the cache" * bool(run.totals.cached)


def outcome_line(run: Run) -> str:
    unlabelled = run.totals.outcomes["unlabelled"]
    counts = f"{run.exact_match_count:,} right, {run.failure_count:,} wrong, "
    counts += f"{unlabelled:,} unlabelled, " if unlabelled else ""
    return f"{counts}{run.missing_count:,} without a verdict"


def usage_line(run: Run) -> str:
    totals, header = run.totals, run.header
    latency, tokens = totals.latency, totals.prompt_tokens
    parts = []
    if latency.largest:
        parts.append(
            f"Latency {duration(latency.mean)} on average, {duration(latency.largest)} at most."
        )
    if tokens.mean is not None:
        parts.append(f"Prompt tokens {tokens.mean:,.0f} on average, {tokens.largest:,.0f} at most.")
    if header.calls or totals.cached:
        cached = f", {totals.cached:,} verdicts from the cache" if totals.cached else ""
        parts.append(f"{counted(header.calls, 'call')}{cached}; new spend {money(header.cost)}.")
    return " ".join(parts)


def grid_groups(runs: Sequence[Run]) -> dict[tuple[str, ...], list[tuple[int, Run]]]:
    """A grid's runs, numbered from 1, grouped by their headline metrics."""
    found: dict[tuple[str, ...], list[tuple[int, Run]]] = {}
    for number, run in enumerate(runs, 1):
        found.setdefault(tuple(headline_names(run)[:3]), []).append((number, run))
    return found
