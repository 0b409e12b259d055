"""Write runs to files, in the form that each extension names."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from faircall.core.answers import wanted_answer
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Trial
from faircall.datasets.conversations import context_lines
from faircall.definitions.references import files_of
from faircall.evaluation.run import Run
from faircall.files.tables import write_table
from faircall.files.text import check_writable, replacing
from faircall.report.summary import json_text, summary

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison

Writer = Callable[[TextIO, Sequence[Run], Sequence[str]], None]
"""Writes runs to an open file, with slices by some fields."""

SEARCH_COLUMNS = (
    *("result", "score", "web_search_expected", "web_search_performed", "test_question"),
    *("api_response", "search_query", "context", "model", "api_source", "comments"),
)
_SOURCES = {"openai": "OpenAI", "anthropic": "Anthropic"}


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
    if all(run.decision.shape == "tools" for run in runs):
        rows = (_search_row(run, trial) for run in runs for trial in run.trials)
        write_table(file, SEARCH_COLUMNS, rows)
    else:
        write_table(file, list({name: None for row in _rows(runs) for name in row}), _rows(runs))


def _search_row(run: Run, trial: Trial) -> dict[str, Any]:
    decision, case, verdict = run.decision, trial.case, trial.verdict
    wanted = case.expected if verdict is None else wanted_answer(decision, case, verdict.answer)
    expected = bool(decision.fired(wanted)) if isinstance(wanted, tuple) else None
    row = {
        "result": "ERROR",
        "score": case.field("score"),
        "web_search_expected": expected,
        "test_question": case.text,
        "api_response": trial.error and trial.error.message,
        "context": context_lines(case.context),
        "model": decision.model.id or run.model,
        "api_source": _SOURCES.get(decision.model.provider, decision.model.provider),
        "comments": decision.document.get("description") or decision.name,
    }
    if verdict is None:
        return row
    called = bool(decision.fired(verdict.labels))
    queries = [call.arguments.get("query", call.arguments) for call in verdict.tool_calls]
    return row | {
        "result": None if expected is None else "FT"[called == expected] + "NP"[called],
        "web_search_performed": called,
        "api_response": verdict.reply,
        "search_query": queries[0] if len(queries) == 1 else queries or None,
    }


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
