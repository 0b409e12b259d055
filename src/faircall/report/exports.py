"""Write runs to files, in the form that each extension names."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from faircall.core.errors import InputError, listing
from faircall.definitions.references import files_of
from faircall.evaluation.run import Run
from faircall.files.tables import write_table
from faircall.files.text import check_writable, replacing
from faircall.importers.web_search import RESULT_COLUMNS, result_row
from faircall.report.summary import json_text, summary
from faircall.shapes.tools import Tools

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison

Writer = Callable[[TextIO, Sequence[Run], Sequence[str]], None]
"""Writes runs to an open file, with slices by some fields."""


def summaries(runs: Sequence[Run], by: Sequence[str]) -> Any:
    """One object for one run, and a list for a grid."""
    return summary(runs[0], by) if len(runs) == 1 else [summary(run, by) for run in runs]


def _json(file: TextIO, runs: Sequence[Run], by: Sequence[str]) -> None:
    file.write(json_text(summaries(runs, by)) + "\n")


def _rows(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    for run in runs:
        origin = {"run": run.id, "run_definition": run.header.name, "run_model": run.model}
        yield from (row | origin for row in run.rows())


def _json_lines(file: TextIO, runs: Sequence[Run], by: Sequence[str]) -> None:
    file.writelines(json_text(row, indent=0) + "\n" for row in _rows(runs))


def _csv(file: TextIO, runs: Sequence[Run], by: Sequence[str]) -> None:
    if all(isinstance(run.decision.shape, Tools) for run in runs):
        rows = (result_row(run.decision, run.model, trial) for run in runs for trial in run.trials)
        write_table(file, RESULT_COLUMNS, rows)
    else:
        write_table(file, list({name: None for row in _rows(runs) for name in row}), _rows(runs))


def _html(file: TextIO, runs: Sequence[Run], by: Sequence[str]) -> None:
    from faircall.report.html.page import write_runs

    write_runs(file, runs, by)


def _markdown(file: TextIO, runs: Sequence[Run], by: Sequence[str]) -> None:
    from faircall.report.markdown import runs_markdown

    file.write(runs_markdown(runs, by))


def _junit(file: TextIO, runs: Sequence[Run], by: Sequence[str]) -> None:
    from faircall.report.junit import write_junit

    write_junit(file, runs)


WRITERS: dict[str, Writer] = {
    ".json": _json,
    ".jsonl": _json_lines,
    ".csv": _csv,
    ".html": _html,
    ".md": _markdown,
    ".xml": _junit,
}
COMPARISON_FORMATS = (".html", ".md", ".json")


def check_target(
    path: Path, inputs: Sequence[Path | None] = (), formats: Collection[str] = WRITERS
) -> None:
    """Refuse, before any work is done, a file that could not or should not be written."""
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: the extension chooses the format. Use {listing(formats)}.")
    check_writable(path, inputs)


def inputs_of(runs: Sequence[Run]) -> list[Path]:
    """The files that the runs were made from."""
    cases = [Path(run.header.cases) for run in runs if run.header.cases]
    return [*cases, *(file for run in runs for file in files_of(run.decision))]


def export(runs: Sequence[Run], path: str | Path, by: Sequence[str] = ()) -> None:
    """Write one run, or a grid of several, with slices by the fields in `by`."""
    path = Path(path)
    check_target(path, inputs_of(runs))
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](file, runs, by)


def export_comparison(
    comparison: "Comparison",
    path: str | Path,
    search: dict[str, Any] | None = None,
    by: Sequence[str] = (),
) -> None:
    """Write a comparison. `search` is the history of the `improve` run that led to it."""
    from faircall.report.html.page import write_comparison
    from faircall.report.markdown import comparison_markdown

    path = Path(path)
    check_target(path, inputs_of([comparison.before, comparison.after]), COMPARISON_FORMATS)
    with replacing(path) as file:
        if path.suffix.lower() == ".html":
            write_comparison(file, comparison, search, by)
        elif path.suffix.lower() == ".md":
            file.write(comparison_markdown(comparison, search))
        else:
            history = {"improve": search} if search else {}
            file.write(json_text(comparison.as_dict() | history) + "\n")
