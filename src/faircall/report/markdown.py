"""Runs and comparisons as Markdown, short enough for a pull-request comment.

Users' text is always set as code, in which no tag, link, image or mention takes effect.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from faircall.core.answers import shown
from faircall.core.errors import excerpt
from faircall.core.verdict import Trial
from faircall.evaluation.run import Run
from faircall.report import findings
from faircall.report.cascade import cascade_lines
from faircall.report.findings import headline_names, signed
from faircall.report.terminal import usage_line
from faircall.report.words import (
    counted,
    duration,
    figure,
    inert,
    interval,
    money,
    result,
    title,
    with_interval,
)

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison

LONGEST = 65_000
"""Characters. GitHub refuses a comment of more than 65,536."""

_MOST_CASES = 10
_MOST_ROWS = 30
_LONGEST_DIFF = 8_000
_CUT = "The rest is too long for a comment. Write an `.html` report to see it all."


def runs_markdown(runs: Sequence[Run], by: Sequence[str] = ()) -> str:
    if len(runs) == 1:
        return _document(_run(runs[0], by))
    each = (
        _folded(f"Run {number} in detail", *_run(run, by)) for number, run in enumerate(runs, 1)
    )
    return _document([f"### {len(runs)} runs", *_grid(runs), *each])


def comparison_markdown(comparison: "Comparison", search: dict[str, Any] | None = None) -> str:
    return _document(_comparison(comparison, search))


def _document(blocks: Iterable[str]) -> str:
    text = ""
    for block in blocks:
        if len(text) + len(block) + len(_CUT) + 3 > LONGEST:
            return f"{text}{_CUT}\n"
        text += f"{block}\n\n"
    return text[:-1]


def _run(run: Run, by: Sequence[str]) -> Iterator[str]:
    decision, header = run.decision, run.header
    yield f"### {_code(header.name)} on {_code(run.model)}"
    standing = findings.standing(run)
    repeats = f", {header.repeat} times each" * (header.repeat > 1)
    yield (
        f"**{standing.text}.** " * (standing.tone != "plain")
        + f"{counted(run.count // header.repeat, 'case')}{repeats}: "
        + f"{run.exact_match_count:,} right, {run.failure_count:,} wrong, "
        + f"{run.error_count:,} without a verdict. Run `{run.id}`."
    )
    if against := findings.baseline_line(run):
        yield _listed([against.text])
    if errors := findings.error_lines(run):
        yield "Cases without a verdict are in no metric:"
        yield _listed(errors)
    if run.count > run.error_count and headline_names(run):
        yield _metrics(run)
    if run.gates:
        rows = [
            ["Met" if gate.met else "**Missed**", _code(gate.requirement), _code(gate.why, 200)]
            for gate in run.gates
        ]
        yield _table(["Requirement", "Required", "Found"], rows)
    if cascade := cascade_lines(run):
        yield "\n".join(f"- {line}" for line in cascade)
    if labels := findings.worst_labels(run, _MOST_ROWS):
        names: Sequence[str] = ("precision", "recall", "f1")
        rows = [
            [_code(label), *(with_interval(run.metrics[f"{label}.{name}"]) for name in names)]
            for label in labels
        ]
        heading = "By label" + _part(len(labels), len(run.quality.label_counts), "worst")
        yield _folded(heading, _table(["Label", "Precision", "Recall", "F1"], rows))
    for field in by:
        yield _slices(run, field)
    if run.failure_count:
        rows = [
            [_code(t.case.text, 160), _code(shown(decision, t.case.expected)), _said(run, t)]
            for t in islice(run.having("wrong"), _MOST_CASES)
        ]
        heading = counted(run.failure_count, "mistake") + _part(len(rows), run.failure_count)
        yield _folded(heading, _table(["Input", "Expected", "Actual"], rows))
    if run.notes:
        yield _listed(run.notes)
    if run.count > run.error_count:
        yield usage_line(run).replace("$", r"\$")


def _metrics(run: Run) -> str:
    baseline = run.quality.baseline
    always = f"Always {_code(shown(run.decision, run.quality.baseline_answer))}"
    rows = [
        [
            title(run.decision, name),
            f"**{figure(run.metrics[name].value)}**",
            interval(run.metrics[name]),
            *[figure(baseline.get(name))] * bool(baseline),
        ]
        for name in headline_names(run)
    ]
    return _table(["Metric", "Value", "95% interval", *[always] * bool(baseline)], rows)


def _slices(run: Run, field: str) -> str:
    names = headline_names(run)
    rows = [
        [
            _code(value, 40),
            f"{totals.outcomes.total():,}",
            f"{totals.outcomes['error']:,}",
            *(with_interval(totals.quality.metrics[name]) for name in names),
        ]
        for value, totals in run.slices(field).items()
    ]
    return _table([_code(field), "Cases", "Errors", *(title(run.decision, n) for n in names)], rows)


def _grid(runs: Sequence[Run]) -> Iterator[str]:
    for names, members in findings.families(runs).items():
        rows = []
        for number, run in members:
            cost = run.totals.cost_per_case
            rows.append(
                [
                    f"{number}. {_code(run.header.name)} on {_code(run.model)}",
                    *(with_interval(run.metrics[name]) for name in names),
                    duration(run.totals.latency.mean),
                    money(None if cost is None else cost * 1000),
                    findings.standing(run).text,
                ]
            )
        titles = [title(members[0][1].decision, name) for name in names]
        yield _table(["Run", *titles, "Latency", "Per 1,000", "Result"], rows)


def _comparison(comparison: "Comparison", search: dict[str, Any] | None) -> Iterator[str]:
    before, after = comparison.before, comparison.after
    sides = (f"{_code(run.header.name)} on {_code(run.model)}" for run in (before, after))
    yield f"### {' → '.join(dict.fromkeys(sides))}"
    # The sentence names a metric, which may hold a user's label.
    yield _code(comparison.sentence, 400) if "." in comparison.metric else comparison.sentence
    if search:
        yield findings.search_line(search)
    alone = len(comparison.only_before) + len(comparison.only_after)
    yield (
        f"**{len(comparison.fixed):,} fixed, {len(comparison.broken):,} broken** among "
        f"{counted(comparison.paired, 'paired case')}. Left out: {len(comparison.errored):,} "
        f"without a verdict, {alone:,} in one run only. Runs `{before.id}` and `{after.id}`."
    )
    rows = [
        [
            _code(name) if "." in name else title(after.decision, name),
            *(figure(found.before), figure(found.after), f"**{signed(found.difference)}**"),
            "" if found.low is None else f"{signed(found.low)} to {signed(found.high)}",
        ]
        for name, found in comparison.metrics.items()
        if "." not in name or name == comparison.metric
    ]
    rows += [[*row, "", ""] for row in findings.running_costs(comparison)]
    yield _table(["Metric", "Before", "After", "Difference", "95% interval"], rows)
    if comparison.notes:
        yield _listed(comparison.notes)
    if diff := inert(comparison.prompt_diff):
        cut = diff if len(diff) <= _LONGEST_DIFF else diff[:_LONGEST_DIFF] + "\n…"
        fence = "``" + _ticks(cut)
        yield _folded("Prompt diff", f"{fence}diff\n{cut}\n{fence}")
    rows = [
        [
            change.kind.capitalize(),
            _code(change.after.case.text, 160),
            _code(shown(after.decision, change.after.case.expected)),
            *(_said(before, change.before), _said(after, change.after)),
        ]
        for change in findings.worst_first(comparison)[:_MOST_ROWS]
    ]
    if total := len(comparison.changes):
        columns = ["Change", "Input", "Expected", "Before", "After"]
        yield _folded(
            counted(total, "changed case") + _part(len(rows), total), _table(columns, rows)
        )


def _said(run: Run, trial: Trial) -> str:
    reason = trial.verdict.reason if trial.verdict is not None else None
    return _code(result(run.decision, trial)) + (f"<br>{_code(reason, 160)}" if reason else "")


def _part(listed: int, total: int, which: str = "first") -> str:
    return f" (the {which} {listed})" if listed < total else ""


def _ticks(text: str) -> str:
    """A run of backticks longer than any in `text`."""
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str, limit: int = 80) -> str:
    line = inert(excerpt(text, limit))
    ticks, pad = _ticks(line), " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}" if line else ""


def _listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_code(line, 400)}" for line in lines)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _folded(heading: str, *blocks: str) -> str:
    return "\n\n".join([f"<details><summary>{heading}</summary>", *blocks, "</details>"])
