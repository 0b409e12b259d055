"""faircall decide"""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from faircall.cli import options as o
from faircall.cli.output import print_json, progress, say
from faircall.core.errors import DecisionError, InputError, StoreError, excerpt
from faircall.core.loop import wait_for
from faircall.core.verdict import Trial
from faircall.datasets.cases import load_cases
from faircall.evaluation.engines import choose_engine
from faircall.evaluation.job import Job
from faircall.evaluation.runner import Settings, execute
from faircall.files.records import LONGEST_LINE
from faircall.importers.values import embedded
from faircall.pipeline.decision import Decision
from faircall.providers.budget import Budget
from faircall.report.summary import json_text, verdict_record
from faircall.report.words import inert, result
from faircall.store.store import Store


def command(
    definition: o.Def,
    text: o.Text = None,
    named: o.Inputs = None,
    cases: o.CasesFile = None,
    column: o.Columns = None,
    model: o.Model = None,
    reason: o.Reason = None,
    concurrency: o.Concurrency = None,
    no_cache: o.NoCache = False,
    max_cost: o.MaxCost = None,
    batch: o.Batch = False,
    ray: o.Ray = None,
    as_json: o.Json = False,
) -> None:
    decision = o.decision_from(definition, model, reason)
    if cases and (text or named):
        raise InputError("Give either a text or --cases, not both.")
    if cases:
        source = load_cases(decision, cases, o.pairs("--column", column))
    else:
        inputs = o.given_inputs(decision, None if text == ["-"] else text, named)
        if inputs.keys().isdisjoint(decision.inputs):
            inputs = _from_stdin(decision) | inputs
        source = [decision.case(None, **inputs)]
    job = Job(decision, source, scored=False)
    with _store(needed=batch) as store, progress(job.planned, decision.name) as step:
        settings = Settings(
            store=store,
            cache=not no_cache,
            history=bool(cases),
            concurrency=concurrency,
            budget=None if max_cost is None else Budget(max_cost=max_cost),
            need="all",
            engine=choose_engine(batch, ray, store, say),
            on_trial=step,
        )
        run = wait_for(execute(job, settings))
        for note in run.notes:
            say(note)
        for trial in run.trials:
            (_print_row if cases else _print_one)(decision, trial, as_json=as_json)
    if run.error_count:
        say(f"No verdict for {run.error_count:,} of {run.count:,}. {run.header.stopped or ''}")
        raise SystemExit(3)


def _store(*, needed: bool) -> AbstractContextManager[Store | None]:
    try:
        # SQLite would open a read-only file, and fail at the first write, after a paid call.
        if not os.access((store := Store()).database.path, os.W_OK):
            raise StoreError(f"The store {store.database.path} is read-only.")
        return store
    except StoreError as error:
        if needed:
            raise
        say(f"Deciding without a cache. {error}")
        return nullcontext()


def _from_stdin(decision: Decision) -> dict[str, Any]:
    """The text; or for several inputs, a JSON object."""
    try:
        text = "" if sys.stdin.isatty() else sys.stdin.read(LONGEST_LINE).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise InputError("stdin is not UTF-8 text. Convert it, or use --cases.") from None
    if not text.strip():
        raise InputError("There is nothing to decide. Give a text, pipe one in, or use --cases.")
    if len(decision.inputs) == 1:
        return {decision.inputs[0]: text.removesuffix("\n")}
    if not isinstance(inputs := embedded(text), dict):
        raise InputError(f"{decision.name} has several inputs, so stdin must be a JSON object.")
    return inputs


def _record(trial: Trial) -> dict[str, Any]:
    return {"error": trial.error} if trial.verdict is None else verdict_record(trial.verdict)


def _print_row(decision: Decision, trial: Trial, *, as_json: bool) -> None:
    verdict = trial.verdict
    if as_json:
        print_json({"id": trial.case.id, **_record(trial)}, indent=0)
        return
    why = trial.error.message if trial.error else verdict.reason if verdict is not None else None
    cells = (
        trial.case.id,
        result(decision, trial),
        excerpt(trial.case.text),
        excerpt(why or "", 500),
    )
    print(inert("\t".join(cells).rstrip()))


def _print_one(decision: Decision, trial: Trial, *, as_json: bool) -> None:
    if as_json:
        print_json(_record(trial))
    if trial.error:
        raise DecisionError(trial.error.kind, trial.error.message)
    if as_json or (verdict := trial.verdict) is None:
        return
    lines = [decision.shape.shown(verdict.answer)]
    if verdict.score is not None and (meaning := decision.labels[str(verdict.score)]):
        lines[0] += f": {meaning}"
    lines += [f"Reason: {verdict.reason}"] * bool(verdict.reason)
    lines += [f"{name}: {str(value).lower()}" for name, value in verdict.extras.items()]
    lines += [f"{c.name} {json_text(c.arguments, indent=0)}" for c in verdict.tool_calls]
    lines += [verdict.reply] * bool(decision.shape.prompt.observed and verdict.reply)
    if verdict.argument_score is not None:
        lines.append(f"Arguments: {verdict.argument_score}. {verdict.argument_reason or ''}")
    if verdict.probabilities:
        likely = [f"{name}: {p:.0%}" for name, p in verdict.probabilities.items() if p >= 0.005]
        mean = "" if verdict.mean is None else f"; mean {verdict.mean:.2f}"
        lines += [f"Probabilities: {', '.join(likely)}{mean}"] * bool(likely)
    print(inert("\n".join(lines)))
