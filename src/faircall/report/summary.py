"""A run as the one JSON object that `eval --json` prints."""

from collections.abc import Sequence
from typing import Any

import msgspec

from faircall.core.verdict import Trial, Verdict
from faircall.evaluation.run import Run
from faircall.evaluation.totals import Totals
from faircall.pipeline.decision import Decision
from faircall.report.cascade import cascade_figures

_MOST_VERDICTS = 20_000


def summary(run: Run, by: Sequence[str] = ()) -> dict[str, Any]:
    decision, quality, header, totals = run.decision, run.quality, run.header, run.totals
    found = {
        "run": run.id,
        "definition": header.name,
        "model": run.model,
        "shape": decision.shape.key,
        "count": run.count,
        "exact_match_count": run.exact_match_count,
        "failure_count": run.failure_count,
        "error_count": run.error_count,
        "unlabelled_count": totals.outcomes["unlabelled"],
        **run.figures,
        "metrics": quality.metrics,
        "baseline": {
            "answer": decision.shape.written(quality.baseline_answer),
            "metrics": quality.baseline,
        },
        "counts": quality.counts,
        "label_counts": quality.label_counts,
        "confusion": quality.confusion,
        "distribution": quality.distribution,
        "calls": header.calls,
        "cached_count": totals.cached,
        "cost": header.cost,
        "cost_per_case": totals.cost_per_case,
        "requirements": run.gates,
        "notes": run.notes,
        "stopped": header.stopped,
        **header.attachments,
    }
    if cascade := cascade_figures(run):
        found["cascade"] = cascade
    if by:
        found["slices"] = {
            field: {value: _slice(part) for value, part in run.slices(field).items()}
            for field in by
        }
    if header.repeat > 1:
        found["unstable"] = [
            {"id": trials[0].case.id, "actual": [_actual(decision, t.verdict) for t in trials]}
            for trials in run.unstable()
        ]
    return msgspec.to_builtins(found) | {  # type: ignore[no-any-return]
        "failures": [_failure(decision, trial) for trial in run.having("wrong")],
        "errors": [
            {"id": trial.case.id, "kind": trial.error.kind, "message": trial.error.message}
            for trial in run.having("error")
            if trial.error
        ],
        **_as_baseline(run),
    }


def _as_baseline(run: Run) -> dict[str, Any]:
    """What makes a summary usable as a baseline."""
    if run.count > _MOST_VERDICTS:
        return dict.fromkeys(("verdicts", "expected", "fingerprints"))
    decision, by_id = run.decision, {trials[0].case.id: trials for trials in run.by_case()}
    return {
        "verdicts": {id_: [_actual(decision, t.verdict) for t in ts] for id_, ts in by_id.items()},
        "expected": {id_: decision.shape.written(ts[0].case.expected) for id_, ts in by_id.items()},
        "fingerprints": {id_: trials[0].case.fingerprint for id_, trials in by_id.items()},
    }


def _slice(totals: Totals) -> dict[str, Any]:
    return {
        "count": totals.outcomes.total(),
        "error_count": totals.outcomes["error"],
        "counts": totals.quality.counts,
        "metrics": totals.quality.metrics,
    }


def _actual(decision: Decision, verdict: Verdict | None) -> Any:
    return None if verdict is None else decision.shape.written(verdict.answer)


def _failure(decision: Decision, trial: Trial) -> dict[str, Any]:
    case, verdict = trial.case, trial.verdict
    reason = {"reason": verdict.reason} if verdict is not None and verdict.reason else {}
    return {
        "id": case.id,
        "input": case.text if len(case.inputs) == 1 else case.inputs,
        "expected": decision.shape.written(case.expected),
        "actual": _actual(decision, verdict),
        **reason,
    }


def verdict_record(verdict: Verdict) -> dict[str, Any]:
    """Every field of a verdict, present or not."""
    fields = msgspec.structs.asdict(verdict) | {"usage": msgspec.structs.asdict(verdict.usage)}
    fields["tool_calls"] = [msgspec.structs.asdict(call) for call in verdict.tool_calls]
    return fields | {"latency": verdict.timed}


def json_text(value: Any, *, indent: int = 2) -> str:
    """JSON that is also safe to print: characters that steer a terminal are escaped."""
    encoded = msgspec.json.encode(value, enc_hook=str)
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    return text if text.isascii() else text.translate(_ESCAPES)


_ESCAPES = {c: f"\\u{c:04x}" for c in (*range(0x7F, 0xA0), 0x2028, 0x2029, *range(0x202A, 0x202F))}
