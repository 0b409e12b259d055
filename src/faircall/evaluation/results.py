"""Runs from results files, and runs scored again against corrected labels."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.errors import InputError, located
from faircall.core.messages import Usage
from faircall.core.spelling import number
from faircall.core.verdict import Failure, Trial, Verdict
from faircall.datasets.case_fields import CaseReader
from faircall.datasets.cases import CaseFile, CaseFiles, Cases, columns_in, files_in, load_cases
from faircall.evaluation.evaluate import as_store
from faircall.evaluation.run import Run
from faircall.evaluation.totals import outcome_of
from faircall.files.records import json_records
from faircall.pipeline.decision import Decision
from faircall.store.store import RunHeader, Store

_REMEDY = "Give a file that `faircall eval --out` wrote for one run, as .jsonl or .json."


def read_results(path: Path, decision: Decision, cases: Iterable[Case]) -> Run:
    """A run of `decision` from its results file. A `.json` summary names its cases only by id,
    so those are taken from `cases`."""
    if path.suffix.lower() not in (".json", ".jsonl"):
        raise InputError(f"{path} is not a results file. {_REMEDY}")
    reader, trials, runs = CaseReader(decision), list[Trial](), set[str]()
    model = "unknown"
    for place, record in json_records(path):
        with located(f"{path}, {place}"):
            if not isinstance(record, dict) or not record.keys() & {"verdicts", "outcome"}:
                raise InputError(f"these are not results. {_REMEDY}")
            runs.add(str(record.get("run")))
            model = str(record.get("run_model") or record.get("model") or model)
            if "outcome" in record:
                trials.append(_from_row(decision, reader.read(record), record))
            else:
                trials += _from_summary(decision, record, cases)
    if len(runs) != 1:
        raise InputError(f"{path} holds the results of {len(runs)} runs. {_REMEDY}")
    header = RunHeader(
        id=path.name,
        name=decision.name,
        model=model,
        started="",
        document=decision.document,
        folder=str(decision.folder),
        planned=len(trials),
        finished=True,
    )
    return Run(header, decision, sorted(trials, key=lambda trial: trial.case.id))


def _verdict(decision: Decision, actual: Any, case: Case) -> Verdict:
    if actual is None:
        raise InputError(f'"actual" is missing. {_REMEDY}')
    names = [actual] if isinstance(actual, str) else actual
    if decision.shape.multi_label and isinstance(names, list):
        # As they stand: an earlier run may have had other rules, or called a tool not offered.
        return decision.shape.verdict(tuple(sorted(map(str, names))))
    try:
        return decision.shape.verdict(decision.shape.read(actual, case.tools))
    except InputError as error:
        raise InputError(f"the verdict {error}") from None


def _from_row(decision: Decision, case: Case, row: Mapping[str, Any]) -> Trial:
    def result(name: str, kind: Any = object) -> Any:
        value = row.get(f"model_{name}", row.get(name))
        return value if isinstance(value, kind) else None

    if result("outcome") == "error":
        return Trial(case, error=Failure(str(result("error_kind")), str(result("error"))))
    verdict = replace(
        _verdict(decision, result("actual"), case),
        reason=result("reason", str),
        reply=result("reply", str) or "",
        mean=result("mean", int | float),
        argument_score=result("argument_score", int),
        latency=result("latency", int | float) or 0.0,
        usage=Usage(result("input_tokens", int), cost=result("cost", int | float)),
    )
    return Trial(case, verdict)


def _from_summary(
    decision: Decision, summary: Mapping[str, Any], cases: Iterable[Case]
) -> Iterator[Trial]:
    verdicts = summary["verdicts"]
    if not isinstance(verdicts, dict) or not all(isinstance(v, list) for v in verdicts.values()):
        raise InputError("this summary does not list its verdicts. Use `--out results.jsonl`.")
    if (shape := summary.get("shape", decision.shape.key)) != decision.shape.key:
        raise InputError(
            f"these verdicts are of `{shape}`, and those of {decision.name} are of "
            f"`{decision.shape.key}`. Compare runs of one shape."
        )
    known = {case.id: case for case in cases}
    if known.keys().isdisjoint(verdicts):
        raise InputError(
            "a summary names its cases only by id, and none is among the cases at hand. Give "
            "their file with `--cases`, or use results in JSON Lines."
        )
    tokens = number(summary.get("average_prompt_token_count"))
    usage = Usage(
        None if tokens is None else round(tokens), cost=number(summary.get("cost_per_case"))
    )
    latency = number(summary.get("average_latency")) or 0.0
    labels, fingerprints = (
        found if isinstance(found := summary.get(key), dict) else {}
        for key in ("expected", "fingerprints")
    )
    for name, answers in verdicts.items():
        case = known.get(name)
        if case is None or fingerprints.get(name, case.fingerprint) != case.fingerprint:
            case = Case(id=name, inputs={})
        if (label := labels.get(name)) is not None:
            with suppress(InputError):  # The definition may no longer have this label.
                case = replace(case, expected=decision.shape.read(label, case.tools))
        for actual in answers:
            if actual is None:
                yield Trial(case, error=Failure("error", "The case got no verdict."))
            else:
                yield Trial(
                    case, replace(_verdict(decision, actual, case), latency=latency, usage=usage)
                )


def rescore(
    run: Run,
    cases: Cases | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    store: Store | str | Path | None = None,
) -> Run:
    """A new run with `run`'s verdicts and the labels that `cases` has now. No model is called.

    By default `cases` is the file that the run used, with the same columns. A case that has since
    gone is left out.
    """
    decision, used = run.decision, run.header.columns
    if cases is None and used and run.header.cases:
        cases = CaseFiles(
            CaseFile(decision, file, {**used.get(str(file), {}), **(columns or {})})
            for file in run.header.case_files
        )
    source = load_cases(decision, run.header.cases if cases is None else cases, columns)
    now = list(source)
    by_id, by_text = {case.id: case for case in now}, {case.fingerprint: case for case in now}
    trials, gone, changed = [], set[str](), set[str]()
    for trial in run.trials:
        old = trial.case
        case = by_id.get(old.id)
        if case is None or case.fingerprint != old.fingerprint:
            case = by_text.get(old.fingerprint)
        if case is None:
            gone.add(old.id)
            continue
        if (case.expected, case.also_ok) != (old.expected, old.also_ok):
            changed.add(old.id)
        verdict = None if trial.verdict is None else replace(trial.verdict, cached=True)
        trials.append(replace(trial, case=replace(case, id=old.id), verdict=verdict))
    if not trials:
        raise InputError(
            f"None of run {run.id}'s cases is among these. Give the file that it used."
        )
    if changed and all(trial.case.expected is None for trial in trials):
        raise InputError(
            f"Run {run.id} had labels, and these cases have none. If they are under another "
            "name, map it with `--column expected=NAME`."
        )
    note = f"The verdicts of run {run.id}, scored again: {len(changed):,} labels changed."
    note += f" {len(gone):,} cases were edited or removed since, and are left out." * bool(gone)
    header = replace(
        run.header,
        id=secrets.token_hex(4),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        planned=len(trials) + run.header.planned - run.count,
        cases=RunHeader.named(files_in(source)) or run.header.cases,
        columns=columns_in(source) if files_in(source) else used,
        notes=[note],
        calls=0,
        cost=0.0,
        attachments={},
    )
    scored = Run(header, decision, trials)
    header.headline = scored.totals.headline(scored=True)
    if opened := as_store(store):
        key = opened.save_header(header)
        for position, trial in enumerate(trials):
            opened.add_trial(key, position, outcome_of(decision, trial), trial)
        opened.database.flush()
    return scored
