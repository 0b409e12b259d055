"""Runs and comparisons on the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from faircall.report import findings, tables
from faircall.report.cascade import cascade_lines
from faircall.report.console import print_tables, styled

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison
    from faircall.evaluation.run import Run

_MOST_LABELS = 15


def print_run(
    console: Console,
    run: "Run",
    *,
    by: Sequence[str] = (),
    mistakes: int = 10,
    said: Sequence[str] = (),
) -> None:
    """`said` holds the notes that the user has already seen."""
    heading = styled(f"{run.header.name} on {run.model}", "bold")
    console.print(heading + styled(f"  {findings.size_line(run)}  run {run.id}", "dim"))
    for note in run.notes:
        if note not in said:
            console.print(styled(note, "dim"))
    if run.count > run.error_count:
        names = findings.headline_names(run)
        slices = (tables.slices(run, field, run.slices(field), names) for field in by)
        labels = tables.labels(run, _MOST_LABELS)
        print_tables(console, tables.metrics(run), tables.verdicts(run), labels, *slices)
        if cascade := cascade_lines(run):
            console.print(styled("\nCascade", "bold"), *map(styled, cascade), sep="\n")
        hint = "; see all with --mistakes N or --out report.html"
        print_tables(console, tables.unstable(run, mistakes), tables.mistakes(run, mistakes, hint))
        console.print(styled(f"\n{findings.usage_line(run)}", "dim"))
    if run.missing_count:
        console.print(styled(f"\n{findings.missing_line(run)}", "bold yellow"))
        console.print(styled("\n".join(findings.error_lines(run))), soft_wrap=True)
        console.print(styled("Run the same command again to retry only these.", "dim"))
    print_tables(console, tables.requirements(run))


def print_grid(console: Console, runs: Sequence["Run"]) -> None:
    """A table of quality, latency and cost for each set of runs with the same headline metrics."""
    for names, members in findings.grid_groups(runs).items():
        print_tables(console, tables.grid(members, names))


def print_comparison(
    console: Console, comparison: "Comparison", *, cases: int = 10, diff: str | None = None
) -> None:
    """Everything but the closing sentence. `diff` replaces the diff of the prompts."""
    from faircall.report.comparison import changes, differences, notes, paired_line

    for name, run in (("Before  ", comparison.before), ("After   ", comparison.after)):
        console.print(styled(name, "bold") + styled(f"{run.header.name} on {run.model}  {run.id}"))
    if diff := comparison.prompt_diff if diff is None else diff:
        colours = {"+": "green", "-": "red", "@": "dim"}
        for line in ("", *diff.splitlines()):
            console.print(styled(line, colours.get(line[:1], "")))
    print_tables(console, differences(comparison), *changes(comparison, cases))
    console.print(styled("\n".join(["", paired_line(comparison), *notes(comparison)])))


def print_sentence(console: Console, comparison: "Comparison", sentence: str | None = None) -> None:
    style = {"better": "bold green", "worse": "bold red"}.get(comparison.verdict, "bold")
    console.print(styled(sentence or comparison.sentence, style), soft_wrap=True)
