"""Write runs to files, in the form that each extension names."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from faircall.core.answers import wanted_answer
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Trial
from faircall.files.conversations import context_lines
from faircall.files.tables import write_table
from faircall.files.text import replacing
from faircall.report.summary import json_text, summary
from faircall.running.run import Run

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


WRITERS: dict[str, Writer] = {".json": _json, ".jsonl": _json_lines, ".csv": _csv}


def check_target(path: Path, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse, before any work is done, a file that could not or should not be written."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the extension chooses the format. Use {listing(WRITERS)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise InputError(
            f"{path} is an input of this command, and would be lost. Name another file."
        )


def export(runs: Sequence[Run], path: Path, by: Sequence[str] = ()) -> None:
    check_target(path)
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](file, runs, by)
