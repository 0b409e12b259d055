"""The tables of a run and of a grid of runs. A builder returns None if it has nothing to show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from faircall.core.definition import Definition
from faircall.core.errors import excerpt
from faircall.evaluation.run import Run
from faircall.evaluation.totals import Totals
from faircall.metrics.measures import value_range
from faircall.report.findings import baseline_line, headline_names, standing
from faircall.report.table import Cell, Table
from faircall.report.words import (
    counted,
    duration,
    explanation,
    figure,
    interval,
    per_thousand,
    result,
    title,
)

Rows = list[list[str | Cell]]

_LARGEST_MATRIX = 15


def metric_cell(definition: Definition, totals: Totals, name: str) -> Cell:
    """A metric with its interval, on an axis of the values that it can take."""
    return Cell(metric=totals.quality.metrics[name], axis=value_range(definition, name))


def metrics(run: Run) -> Table | None:
    """Each overall metric, beside that of a model that always gives the commonest label."""
    quality, headlines = run.quality, headline_names(run)
    columns: list[str | Cell] = ["Metric", "Value", "95% interval", "Cases"]
    if labelled := quality.baseline_answer is not None:
        columns.append(Cell("Always", user=run.decision.shape.shown(quality.baseline_answer)))
    rows: Rows = []
    for name, metric in quality.metrics.items():
        if "." in name or (metric.value is None and not labelled):
            continue
        named = Cell(title(run.decision, name), "strong" if name in headlines else "plain")
        row: list[str | Cell] = [named, Cell(figure(metric.value), named.tone), interval(metric)]
        rows.append([*row, f"{metric.n:,}", *[figure(quality.baseline.get(name))] * labelled])
    decided = run.count - run.error_count
    if run.missing_count:
        columns.append("Decided")
        partial = Cell(f"{decided:,} of {decided + run.missing_count:,}", "warn")
        rows = [[*row, partial] for row in rows]
    return Table("", columns, rows, range(1, 6)) if decided and rows else None


def verdicts(run: Run) -> Table | None:
    """The confusion matrix or, for unlabelled cases, the count of each verdict."""
    confusion, distribution = run.quality.confusion, run.quality.distribution
    if run.count == run.error_count or len(confusion) > _LARGEST_MATRIX:
        return None
    rows: Rows = []
    if not confusion:
        most = max(distribution.values())
        for name, count in distribution.items():
            rows.append([Cell(user=name), f"{count:,}", "█" * round(30 * count / most)])
        return Table("Verdicts", ["Verdict", "Cases", ""], rows, [1])
    for expected, counts in confusion.items():
        cells = (
            Cell(f"{count:,}", "muted" if not count else "good" if actual == expected else "bad")
            for actual, count in counts.items()
        )
        rows.append([Cell(user=expected), *cells])
    columns: list[str | Cell] = ["Expected ↓  Actual →", *(Cell(user=name) for name in confusion)]
    n = run.quality.counts
    footnote = f"TP {n.tp:,}  FP {n.fp:,}  TN {n.tn:,}  FN {n.fn:,}" if n else ""
    return Table("Confusion matrix", columns, rows, range(1, len(columns)), footnote)


def labels(run: Run, limit: int) -> Table | None:
    """A row for each label; past `limit`, for those with most mistakes."""
    counts = run.quality.label_counts
    if len(counts) < 2 or not run.quality.confusion:
        return None
    listed, footnote = list(counts), ""
    if len(counts) > limit:
        listed = sorted(counts, key=lambda label: -(counts[label].fp + counts[label].fn))[:limit]
        footnote = f"The {limit} with most mistakes, of {len(counts)}."
    rows: Rows = []
    for label in listed:
        n, names = counts[label], (f"{label}.{name}" for name in ("precision", "recall", "f1"))
        figures = (Cell(metric=run.metrics[name]) for name in names)
        rows.append([Cell(user=label), *(f"{x:,}" for x in (n.tp, n.fp, n.tn, n.fn)), *figures])
    noun = run.decision.shape.noun
    columns = [noun.capitalize(), "TP", "FP", "TN", "FN", "Precision", "Recall", "F1"]
    return Table(f"By {noun}", columns, rows, range(1, 5), footnote)


def slices(run: Run, field: str, parts: Mapping[str, Totals], names: Sequence[str]) -> Table | None:
    """The metrics in `names` for each value of a field."""
    if run.count == run.error_count:
        return None
    rows: Rows = []
    for value, totals in parts.items():
        counts = (totals.outcomes.total(), totals.outcomes["wrong"], totals.outcomes["error"])
        figures = (metric_cell(run.decision, totals, name) for name in names)
        rows.append([Cell(user=value), *(f"{count:,}" for count in counts), *figures])
    columns = ["", "Cases", "Wrong", "Errors", *(title(run.decision, name) for name in names)]
    return Table(Cell("By", user=field), columns, rows, range(1, 4))


def unstable(run: Run, limit: int) -> Table | None:
    """The cases whose repeats gave different verdicts."""
    if run.header.repeat == 1 or run.count == run.error_count:
        return None
    found = run.unstable()
    rows = []
    for trials in found[:limit]:
        seen = Counter(result(run.decision, trial) for trial in trials).most_common()
        given, case = ", ".join(f"{count} x {verdict}" for verdict, count in seen), trials[0].case
        rows.append([Cell(user=text) for text in (case.id, given, excerpt(case.text, 70))])
    return Table(f"Unstable: {counted(len(found), 'case')}", ["Case", "Verdicts", "Input"], rows)


def mistakes(run: Run, limit: int, hint: str = "") -> Table | None:
    """The first wrong verdicts. `hint` says how to see the rest."""
    rows = [
        [
            Cell(user=t.case.id, tone="muted"),
            Cell(user=run.decision.shape.shown(t.case.expected)),
            Cell(user=result(run.decision, t)),
            Cell(
                user="… " * bool(t.case.context) + excerpt(t.case.text, 140),
                note=excerpt(explanation(t, reply=run.decision.shape.prompt.observed), 200),
            ),
        ]
        for t in islice(run.having("wrong"), limit)
    ]
    heading = f"Mistakes: {run.failure_count:,}"
    if run.failure_count > limit:
        heading += f" (the first {limit}{hint})"
    return Table(heading, ["Case", "Expected", "Actual", "Input"], rows) if rows else None


def requirements(run: Run) -> Table | None:
    """Each `require` line, and the result against the baseline."""
    checks = [(gate.met, gate.requirement, gate.why) for gate in run.gates]
    if against := baseline_line(run):
        checks.append((against.tone != "bad", "no worse", against.user))
    rows = [
        [Cell("Met", "good") if met else Cell("Missed", "bad"), Cell(user=rule), Cell(user=found)]
        for met, rule, found in checks
    ]
    return Table("", ["Requirement", "Required", "Found"], rows) if rows else None


def grid(runs: Sequence[tuple[int, Run]], names: Sequence[str], *, results: bool = False) -> Table:
    """Quality, latency and cost of numbered runs. `results` adds whether each one passed."""
    rows: Rows = [
        [
            Cell(f"{number}.", user=run.model, note=f"{run.header.name} · {run.id}"),
            *(metric_cell(run.decision, run.totals, name) for name in names),
            Cell(f"{run.error_count:,}/{run.count:,}", "bad" if run.error_count else "plain"),
            duration(run.totals.latency.mean),
            per_thousand(run.totals.cost_per_case),
            *[standing(run)] * results,
        ]
        for number, run in runs
    ]
    titles = (title(runs[0][1].decision, name) for name in names)
    columns = ["Run", *titles, "Errors", "Latency", "Per 1,000", *["Result"] * results]
    return Table("", columns, rows, range(len(names) + 1, len(names) + 4))
