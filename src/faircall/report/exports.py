"""Write runs to files, in the form that each extension names."""

import csv
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faircall.core.errors import InputError, listing
from faircall.core.spelling import number
from faircall.definitions.references import files_of
from faircall.evaluation.run import Run
from faircall.files.tables import write_table
from faircall.files.writing import check_generated, check_writable, replacing
from faircall.importers.web_search import RESULT_COLUMNS, result_row
from faircall.report.summary import json_text, summary
from faircall.shapes.tools import Tools

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison

# How each kind of report starts. No other file is ever replaced.
_SIGNATURES = {
    ".json": r'[\[\s]*\{\s*("run": ".*",\s*"definition"|"before": ".*",\s*"after"): "',
    ".jsonl": r'\{.*"run_definition":',
    ".csv": rf".*\brun_definition\b|{','.join(RESULT_COLUMNS)}\s",
    ".html": r"(?s).*?faircall</title>",
    ".md": r"(?s)### (\d+ runs\s|.*?[.*] (Run `[0-9a-f]{8}`\.|Runs `\S+` and `))",
    ".xml": r'<\?xml.*\s*<testsuites name="faircall"',
}
WRITERS = tuple(_SIGNATURES)
"""The extensions that `export` writes."""
COMPARISON_FORMATS = (".html", ".md", ".json")


def summaries(runs: Sequence[Run], by: Sequence[str]) -> Any:
    """One object for one run, and a list for a grid."""
    return summary(runs[0], by) if len(runs) == 1 else [summary(run, by) for run in runs]


def _rows(runs: Sequence[Run]) -> Iterator[dict[str, Any]]:
    for run in runs:
        origin = {"run": run.id, "run_definition": run.header.name, "run_model": run.model}
        yield from (row | origin for row in run.rows())


def check_target(
    path: Path, inputs: Sequence[Path | None] = (), formats: Collection[str] = WRITERS
) -> None:
    """Refuse, before any work is done, a file that could not or should not be written."""
    if path.suffix.lower() not in formats:
        raise InputError(f"{path}: the extension chooses the format. Use {listing(formats)}.")
    check_writable(path, inputs)
    check_generated(path, _SIGNATURES[path.suffix.lower()], "a report that faircall wrote")
    if _was_relabelled(path):
        raise InputError(
            f"{path} holds labels that were given after its run, and would be lost. "
            "Name another file, or delete that one."
        )


def _was_relabelled(path: Path) -> bool:
    """Results can be labelled as cases are. A row's outcome then no longer fits its label."""
    if (suffix := path.suffix.lower()) not in (".jsonl", ".csv") or not path.exists():
        return False
    with path.open(encoding="utf-8", newline="") as file, suppress(ValueError, csv.Error):
        rows = csv.DictReader(file) if suffix == ".csv" else map(json.loads, file)
        return any(isinstance(row, dict) and _label_changed(row) for row in rows)
    return False


def _label_changed(row: dict[str, Any]) -> bool:
    outcome, actual = (row.get(f"model_{name}", row.get(name)) for name in ("outcome", "actual"))
    expected = row.get("expected")
    if outcome == "unlabelled":
        return expected not in (None, "")
    if outcome != "right":
        return outcome == "wrong" and expected == actual
    # Some labels accept more than one verdict, so that a difference shows nothing.
    is_loose = row.get("also_ok") or row.get("tool_calls") or (number(expected) or 0) % 1
    return expected != actual and not (is_loose or expected is False or actual is False)


def inputs_of(runs: Sequence[Run]) -> list[Path]:
    """The files that the runs were made from."""
    cases = [file for run in runs for file in run.header.case_files]
    return [*cases, *(file for run in runs for file in files_of(run.decision))]


def export(runs: Sequence[Run], path: str | Path, by: Sequence[str] = ()) -> None:
    """Write one run, or a grid of several, with slices by the fields in `by`."""
    path = Path(path)
    check_target(path, inputs_of(runs))
    with replacing(path) as file:
        match path.suffix.lower():
            case ".json":
                file.write(json_text(summaries(runs, by)) + "\n")
            case ".jsonl":
                file.writelines(json_text(row, indent=0) + "\n" for row in _rows(runs))
            case ".csv" if all(isinstance(run.decision.shape, Tools) for run in runs):
                rows = (result_row(r.decision, r.model, trial) for r in runs for trial in r.trials)
                write_table(file, RESULT_COLUMNS, rows)
            case ".csv":
                header = {name: None for row in _rows(runs) for name in row}
                write_table(file, list(header), _rows(runs))
            case ".html":
                from faircall.report.html.page import write_runs

                write_runs(file, runs, by)
            case ".md":
                from faircall.report.markdown import runs_markdown

                file.write(runs_markdown(runs, by))
            case ".xml":
                from faircall.report.junit import write_junit

                write_junit(file, runs)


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
