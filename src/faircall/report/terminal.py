"""A run's summary, for the terminal."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from rich.console import Console
from rich.text import Text

from faircall.core.answers import shown
from faircall.core.errors import excerpt
from faircall.evaluation.run import Run
from faircall.evaluation.totals import HEADLINES
from faircall.report.cascade import cascade_lines
from faircall.report.console import section, styled, table
from faircall.report.findings import error_lines, families, headline_names, worst_labels
from faircall.report.words import (
    counted,
    duration,
    figure,
    interval,
    money,
    result,
    title,
    with_interval,
)

Rows = list[list[str | Text]]

_MOST_LABELS = 15


def print_run(
    console: Console,
    run: Run,
    *,
    by: Sequence[str] = (),
    mistakes: int = 10,
    said: Sequence[str] = (),
) -> None:
    """`said` holds the notes that the user has already seen."""
    header = run.header
    cases = counted(run.count // header.repeat, "case")
    repeats = f", {header.repeat} times each" if header.repeat > 1 else ""
    heading = styled(f"{header.name} on {run.model}", "bold")
    console.print(heading + styled(f"  {cases}{repeats}  run {run.id}", "dim"))
    for note in run.notes:
        if note not in said:
            console.print(styled(note, "dim"))
    if run.count > run.error_count:
        _metrics(console, run)
        _confusion(console, run)
        _labels(console, run)
        for field in by:
            _slices(console, run, field)
        if cascade := cascade_lines(run):
            section(console, "Cascade", *map(styled, cascade))
        _unstable(console, run, mistakes)
        _mistakes(console, run, mistakes)
        section(console, "", styled(usage_line(run), "dim"))
    _errors(console, run)
    if run.gates:
        marks = {True: styled("met     ", "green"), False: styled("missed  ", "bold red")}
        lines = [marks[g.met] + styled(f"{g.why}; required {g.requirement}") for g in run.gates]
        section(console, "Requirements", *lines)


def _metrics(console: Console, run: Run) -> None:
    decision, quality = run.decision, run.quality
    columns = ["", "Value", "95% interval", "Cases"]
    if quality.baseline_answer is not None:
        columns.append(f"Always {shown(decision, quality.baseline_answer)}")
    decided = run.count - run.error_count
    partial = [styled(f"{decided:,} of {decided + run.missing_count:,}", "yellow")]
    partial *= bool(run.missing_count)
    rows: Rows = []
    for name, metric in quality.metrics.items():
        if "." in name or (metric.value is None and quality.baseline_answer is None):
            continue
        style = "bold" if name in HEADLINES[decision.shape] else ""
        baseline = [figure(quality.baseline.get(name))] * (quality.baseline_answer is not None)
        named = (styled(title(decision, name), style), styled(figure(metric.value), style))
        rows.append([*named, interval(metric), f"{metric.n:,}", *baseline, *partial])
    section(console, "", table(columns + ["Decided"] * len(partial), rows, numbers=range(1, 6)))


def _confusion(console: Console, run: Run) -> None:
    quality = run.quality
    if not quality.confusion:
        most = max(quality.distribution.values())
        bars = [[k, f"{n:,}", "█" * round(30 * n / most)] for k, n in quality.distribution.items()]
        section(console, "", table(["Verdict", "Cases", ""], bars, numbers=[1]))
        return
    if len(quality.confusion) > _MOST_LABELS:
        return
    rows: Rows = [
        [wanted, *(styled(f"{n:,}", _cell_style(n, a == wanted)) for a, n in actual.items())]
        for wanted, actual in quality.confusion.items()
    ]
    names = list(quality.confusion)
    matrix = table(["Expected ↓  Actual →", *names], rows, numbers=range(1, len(names) + 1))
    section(console, "", matrix)
    if counts := quality.counts:
        console.print(f"TP {counts.tp:,}  FP {counts.fp:,}  TN {counts.tn:,}  FN {counts.fn:,}")


def _cell_style(count: int, on_diagonal: bool) -> str:
    return "dim" if not count else "green" if on_diagonal else "red"


def _labels(console: Console, run: Run) -> None:
    counts, metrics = run.quality.label_counts, run.metrics
    if not (labels := worst_labels(run, _MOST_LABELS)):
        return
    rows: Rows = [
        [
            label,
            *(f"{n:,}" for n in (counts[label].tp, counts[label].fp, counts[label].tn)),
            f"{counts[label].fn:,}",
            *(with_interval(metrics[f"{label}.{name}"]) for name in ("precision", "recall", "f1")),
        ]
        for label in labels
    ]
    kind = {"flags": "Rule", "tools": "Outcome"}.get(run.decision.shape, "Label")
    columns = [kind, "TP", "FP", "TN", "FN", "Precision", "Recall", "F1"]
    section(console, "", table(columns, rows, numbers=range(1, 5)))
    if len(labels) < len(counts):
        console.print(styled(f"The {len(labels)} with most mistakes, of {len(counts)}.", "dim"))


def _slices(console: Console, run: Run, field: str) -> None:
    names = headline_names(run)
    rows: Rows = [
        [
            value,
            f"{totals.outcomes.total():,}",
            f"{totals.outcomes['error']:,}",
            *(with_interval(totals.quality.metrics[name]) for name in names),
        ]
        for value, totals in run.slices(field).items()
    ]
    columns = [field, "Cases", "Errors", *(title(run.decision, name) for name in names)]
    section(console, f"By {field}", table(columns, rows, numbers=[1, 2]))


def _unstable(console: Console, run: Run, limit: int) -> None:
    if run.header.repeat == 1:
        return
    unstable = run.unstable()
    rows: Rows = []
    for trials in unstable[:limit]:
        seen = Counter(result(run.decision, trial) for trial in trials).most_common()
        verdicts = ", ".join(f"{count} x {verdict}" for verdict, count in seen)
        rows.append([trials[0].case.id, verdicts, excerpt(trials[0].case.text, 70)])
    listed = [table(["Case", "Verdicts", "Input"], rows)] * bool(rows)
    section(console, f"Unstable: {counted(len(unstable), 'case')}", *listed)


def _mistakes(console: Console, run: Run, limit: int) -> None:
    if not run.failure_count or not limit:
        return
    rows: Rows = []
    for trial in islice(run.having("wrong"), limit):
        case, verdict = trial.case, trial.verdict
        assert verdict is not None
        text = styled("… " * bool(case.context) + excerpt(case.text, 140))
        said = [f"{call.name}({call.arguments})" for call in verdict.tool_calls]
        if why := verdict.reason or " ".join(said) or (run.decision.tools and verdict.reply):
            text += styled(f"\n{excerpt(why, 200)}", "dim")
        expected = shown(run.decision, case.expected)
        rows.append([styled(case.id, "dim"), expected, result(run.decision, trial), text])
    heading = f"Mistakes: {run.failure_count:,}"
    if run.failure_count > limit:
        heading += f" (the first {limit}; see all with --mistakes N or --out report.html)"
    section(console, heading, table(["Case", "Expected", "Actual", "Input"], rows))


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


def _errors(console: Console, run: Run) -> None:
    if not run.missing_count:
        return
    lines = [styled(line) for line in error_lines(run)]
    lines.append(styled("Run the same command again to retry only these.", "dim"))
    total = run.count - run.error_count + run.missing_count
    console.print()
    heading = f"No verdict for {run.missing_count:,} of {total:,}. They are in no metric."
    console.print(styled(heading, "bold yellow"))
    for line in lines:
        console.print(line, soft_wrap=True)


def print_grid(console: Console, runs: Sequence[Run]) -> None:
    """One table of quality, latency and cost; a table for each shape, if they differ."""
    for names, numbered in families(runs).items():
        members = [run for _, run in numbered]
        rows: Rows = []
        for run in members:
            cost = run.totals.cost_per_case
            rows.append(
                [
                    styled(f"{run.header.name}\n") + styled(run.id, "dim"),
                    run.model,
                    *(with_interval(run.metrics[name]) for name in names),
                    styled(f"{run.error_count:,}/{run.count:,}", "red" * bool(run.error_count)),
                    duration(run.totals.latency.mean),
                    money(None if cost is None else cost * 1000),
                ]
            )
        titles = [title(members[0].decision, name) for name in names]
        columns = ["Definition", "Model", *titles, "Errors", "Latency", "Per 1,000"]
        section(console, "", table(columns, rows, numbers=range(len(names) + 2, len(columns))))
