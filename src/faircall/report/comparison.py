"""A comparison, for the terminal."""

from rich.console import Console
from rich.text import Text

from faircall.core.answers import shown
from faircall.core.errors import excerpt
from faircall.core.verdict import Trial
from faircall.evaluation.comparison import Comparison
from faircall.pipeline.decision import Decision
from faircall.report.console import section, styled, table
from faircall.report.findings import running_costs, signed
from faircall.report.words import counted, figure, result, title

_COLOURS = {"better": "bold green", "worse": "bold red", "unclear": "bold"}


def print_comparison(
    console: Console, comparison: Comparison, *, cases: int = 10, diff: str | None = None
) -> None:
    """Everything but the closing sentence. `diff` replaces the diff of the prompts."""
    decision = comparison.after.decision
    for name, run in (("Before", comparison.before), ("After ", comparison.after)):
        console.print(
            styled(f"{name}  ", "bold") + styled(f"{run.header.name} on {run.model}  {run.id}")
        )
    if diff := comparison.prompt_diff if diff is None else diff:
        colours = {"+": "green", "-": "red", "@": "dim"}
        lines = [styled(line, colours.get(line[:1], "")) for line in diff.splitlines()]
        section(console, "", *lines)
    rows: list[list[str | Text]] = []
    for name, found in comparison.metrics.items():
        if ("." in name and name != comparison.metric) or found.before is found.after is None:
            continue
        style = "bold" if name == comparison.metric else ""
        span = "" if found.low is None else f"{signed(found.low)} to {signed(found.high)}"
        cells = [figure(found.before), figure(found.after), signed(found.difference), span]
        rows.append([styled(cell, style) for cell in (title(decision, name), *cells)])
    rows += [list(row) for row in running_costs(comparison)]
    columns = ["", "Before", "After", "Difference", "95% interval"]
    section(console, "", table(columns, rows, numbers=range(1, 5)))
    for kind in ("broken", "fixed"):
        changes = [change for change in comparison.changes if change.kind == kind]
        listed: list[list[str | Text]] = [
            [
                styled(excerpt(change.after.case.text, 120))
                + styled(f"\n{change.after.case.id}", "dim"),
                shown(decision, change.after.case.expected),
                _reply(decision, change.before),
                _reply(decision, change.after),
            ]
            for change in changes[:cases]
        ]
        if listed:
            more = f" (the first {cases})" * (len(changes) > cases)
            heading = f"{kind.capitalize()}: {len(changes):,}{more}"
            section(console, heading, table(["Case", "Expected", "Before", "After"], listed))
    section(console, "", *(styled(line) for line in _closing_lines(comparison)))


def _reply(decision: Decision, trial: Trial) -> Text:
    verdict = trial.verdict
    assert verdict is not None
    calls = " ".join(str(call.arguments) for call in verdict.tool_calls if call.arguments)
    said = excerpt(verdict.reason or calls or verdict.reply, 100)
    return styled(result(decision, trial)) + styled(f"\n{said}" * bool(said), "dim")


def _closing_lines(comparison: Comparison) -> list[str]:
    counts = f"{len(comparison.fixed):,} fixed, {len(comparison.broken):,} broken"
    test = "" if comparison.p_value is None else f"; p = {comparison.p_value:.2g}"
    lines = [f"{counted(comparison.paired, 'case')} paired: {counts}{test}.", *comparison.notes]
    for ids, why in (
        (comparison.errored, "without a verdict in one of the runs"),
        (comparison.only_before, "only in the run before"),
        (comparison.only_after, "only in the run after"),
    ):
        if ids:
            some = ", ".join(ids[:3]) + ", …" * (len(ids) > 3)
            lines.append(f"Left out: {counted(len(ids), 'case')} {why} ({some}).")
    return lines


def print_sentence(console: Console, comparison: Comparison, sentence: str | None = None) -> None:
    text = styled(sentence or comparison.sentence, _COLOURS[comparison.verdict])
    console.print(text, soft_wrap=True)
