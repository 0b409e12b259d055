"""The cases as JSON records, which cases.js lists and searches."""

import base64
import gzip
import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from faircall.core.case import Case
from faircall.core.messages import ToolCall
from faircall.core.verdict import LEARNED, Trial, Verdict
from faircall.evaluation.comparison import Comparison
from faircall.evaluation.run import Run
from faircall.metrics.tally import cell_of
from faircall.pipeline.pipeline import chat_backend
from faircall.pipeline.prompts import prompt_text
from faircall.report.comparison import changes_by_kind
from faircall.report.words import duration, figure, inert, money, result
from faircall.shapes.prompt import transcript
from faircall.store.store import Outcome

MOST_CASES = 50_000
MOST_BYTES = 100 * 10**6
_LONGEST_TEXT = 50_000
_UNPACKED = 30
_ORDER: tuple[Outcome, ...] = ("wrong", "error", "right", "unlabelled")

Record = dict[str, Any]


def _packed(records: Iterable[Record], tabs: int) -> Record:
    """As many of the first records as fit in one of `tabs` equal shares of the page. All but the
    first few are compressed, which keeps the page small and quick to open."""
    taken: list[msgspec.Raw] = []
    size = 0
    for record in records:
        encoded = msgspec.json.encode(record)
        size += len(encoded)
        if len(taken) == MOST_CASES // tabs or size > MOST_BYTES // tabs:
            break
        taken.append(msgspec.Raw(encoded))
    rest = gzip.compress(msgspec.json.encode(taken[_UNPACKED:]), compresslevel=6, mtime=0)
    return {
        "count": len(taken),
        "first": taken[:_UNPACKED],
        "rest": base64.b64encode(rest).decode(),
    }


def run_cases(run: Run, tabs: int) -> Record:
    """The run's trials, mistakes first, and the lines that its prompts start with."""
    prompted = chat_backend(run.decision) and not run.from_file
    opening = _text(prompt_text(run.decision)).split("\n") if prompted else []

    def records() -> Iterator[Record]:
        for kind in _ORDER:
            for trial in run.having(kind):
                record = {"kind": kind, **_case(run, trial.case), **_result(run, trial)}
                if kind in ("right", "wrong"):
                    record["cell"] = _cell(run, trial)
                if opening and (trial.verdict is None or trial.verdict.decided_by != LEARNED):
                    record["prompt"] = _after(opening, prompt_text(run.decision, trial.case))
                yield record

    return {"opening": opening, **_packed(records(), tabs)}


def changed_cases(comparison: Comparison, tabs: int) -> Record:
    """The cases whose verdict changed, the broken ones first."""
    records = (
        {
            "kind": change.kind,
            **_case(comparison.after, change.after.case),
            "before": _result(comparison.before, change.before),
            "after": _result(comparison.after, change.after),
        }
        for changes in changes_by_kind(comparison).values()
        for change in changes
    )
    return _packed(records, tabs)


def _case(run: Run, case: Case) -> Record:
    about = {"group": case.group} | case.metadata
    record = {
        "id": _text(case.id),
        "inputs": [(_text(name), _text(text)) for name, text in case.inputs.items()],
        "expected": _text(run.decision.shape.shown(case.expected)),
        "also": [_text(run.decision.shape.shown(answer)) for answer in case.also_ok],
        "turns": [
            (turn.role, _text(transcript([turn]).removeprefix(f"{turn.role}: ")))
            for turn in case.context
        ],
        "about": [(_text(str(k)), _text(str(v))) for k, v in about.items() if v not in (None, "")],
    }
    return {name: value for name, value in record.items() if value}


def _result(run: Run, trial: Trial) -> Record:
    decision, verdict = run.decision, trial.verdict
    record: Record = {"actual": _text(result(decision, trial))}
    facts = [f"repeat {trial.repeat + 1}"] * (run.header.repeat > 1)
    if trial.error is not None:
        record |= {"error": _text(trial.error.message), "reply": _text(trial.error.reply or "")}
    if verdict is not None:
        likeliest = sorted((verdict.probabilities or {}).items(), key=lambda pair: -pair[1])[:6]
        record |= {
            "reason": _text(verdict.reason or ""),
            "reply": _text(verdict.reply),
            "calls": [_call(call) for call in verdict.tool_calls],
            "odds": [(_text(label), round(chance, 3)) for label, chance in likeliest],
        }
        if verdict.argument_score is not None:
            record["grade"] = _text(f"{verdict.argument_score}. {verdict.argument_reason or ''}")
        facts += _facts(verdict)
    record["facts"] = _text(" · ".join(facts))
    return {name: value for name, value in record.items() if value}


def _cell(run: Run, trial: Trial) -> str:
    """A scored trial's row and column in the confusion matrix, by number."""
    names = list(run.quality.confusion)
    row, column = run.decision.shape.place(cell_of(run.decision, trial), names)
    return f"{names.index(row or '')},{names.index(column)}"


def _facts(verdict: Verdict) -> Iterator[str]:
    if verdict.timed:
        yield duration(verdict.timed)
    if verdict.usage.input_tokens is not None:
        yield f"{verdict.usage.input_tokens:,} prompt tokens"
    if verdict.usage.cost:
        yield money(verdict.usage.cost)
    if verdict.mean is not None:
        yield f"weighted score {figure(verdict.mean)}"
    yield from (f"{name}: {str(holds).lower()}" for name, holds in verdict.extras.items())
    if verdict.decided_by:
        yield f"decided by {verdict.decided_by}"
    if verdict.cached:
        yield "cached"


def _call(call: ToolCall) -> str:
    return _text(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}")


def _after(opening: list[str], prompt: str) -> tuple[int, str]:
    """How many lines of `opening` the prompt starts with, and the rest of it."""
    lines = inert(prompt).split("\n")
    pairs = enumerate(zip(opening, lines, strict=False))
    same = next((n for n, (a, b) in pairs if a != b), min(len(opening), len(lines)) - 1)
    return same, _text("\n".join(lines[same:]))


def _text(text: str) -> str:
    if (extra := len(text) - _LONGEST_TEXT) > 0:
        text = f"{text[:_LONGEST_TEXT]}\n[{extra:,} more characters are not in this page]"
    return inert(text)
