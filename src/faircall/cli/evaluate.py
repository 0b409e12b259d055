"""faircall eval"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from faircall.cli import options as o
from faircall.cli.engines import Batch, Ray, engine_for
from faircall.cli.parameters import Option
from faircall.core.errors import InputError

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison
    from faircall.evaluation.job import Job
    from faircall.evaluation.run import Run
    from faircall.evaluation.runner import Settings
    from faircall.store.store import Store


_CROSS = "Train the classifier on --cases too, holding each case out."


def command(
    definitions: o.Defs,
    cases: o.CasesFile = None,
    column: o.Columns = None,
    models: o.Models = None,
    split: o.Split = None,
    where: o.Where = None,
    since: o.Since = None,
    until: o.Until = None,
    by: o.By = None,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Decide each case N times.")] = 1,
    cross_validate: Annotated[bool, Option("--cross-validate", help=_CROSS)] = False,
    reason: o.Reason = None,
    concurrency: o.Concurrency = None,
    no_cache: o.NoCache = False,
    max_cost: o.MaxCost = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate calls and cost.")] = False,
    batch: Batch = False,
    ray: Ray = None,
    baseline: Annotated[
        str | None,
        Option(metavar="RUN", help="A run or a results file; exit with 1 if reliably worse."),
    ] = None,
    metric: o.Metric = None,
    out: o.Outs = None,
    mistakes: o.Mistakes = 10,
    as_json: o.Json = False,
) -> None:
    """Measure definitions on labelled cases. Several definitions or models make a grid."""
    from faircall.cli.output import print_json, say
    from faircall.datasets.cases import load_cases
    from faircall.datasets.selection import Selection
    from faircall.definitions.references import files_of
    from faircall.evaluation.job import Job
    from faircall.evaluation.runner import Settings
    from faircall.evaluation.slices import Slicer
    from faircall.providers.budget import Budget
    from faircall.report.exports import check_target, export, summaries
    from faircall.store.store import Store

    selection, by = Selection(split, where or (), since, until), by or []
    jobs = []
    for reference in definitions:
        for model in models or [None]:  # type: ignore[list-item]
            decision = o.decision_from(reference, model, reason)
            source = load_cases(decision, cases, o.pairs("--column", column))
            jobs.append(Job(decision, source, selection, repeat, cross_validate=cross_validate))
    if metric and not baseline:
        raise InputError("--metric names what decides against a baseline. Add `--baseline RUN`.")
    for path in out or ():
        for job in jobs:
            check_target(path, [job.file, Path(baseline or ""), *files_of(job.decision)])
    for field in by:
        for job in jobs:
            Slicer(field, job.cases())  # A bad field is refused before any call.
    for warning in dict.fromkeys(warning for job in jobs for warning in job.warnings):
        say(f"Warning: {warning}")
    with Store() as store:
        budget = None if max_cost is None else Budget(max_cost=max_cost)
        settings = Settings(store, cache=not no_cache, concurrency=concurrency, budget=budget)
        if dry_run:
            _estimate(jobs, settings, batch=batch, as_json=as_json)
            return
        bases = [_baseline(baseline, job, store, metric) for job in jobs] if baseline else []
        runs = _run(jobs, replace(settings, engine=engine_for(batch, ray, store)))
        comparisons = _compared(bases, runs, metric, store)
        if as_json:
            print_json(summaries(runs, by))
            for reason_to_stop in dict.fromkeys(filter(None, (r.header.stopped for r in runs))):
                say(f"The run stopped. {reason_to_stop}")
        else:
            print_runs(runs, by, mistakes, said=[w for job in jobs for w in job.warnings])
            for comparison in comparisons:
                _print_comparison(comparison, mistakes)
        for shortfall in filter(None, (each.shortfall for each in comparisons)):
            say(f"The baseline is not met. {shortfall}")
        for path in out or ():
            export(runs, path, by)
        raise SystemExit(exit_status(runs) or int(not all(each.passed for each in comparisons)))


def _baseline(reference: str, job: "Job", store: "Store", metric: str | None) -> "Run":
    """Read before the new run is stored, so that `last` is the run before it."""
    from faircall.evaluation.comparison import check_comparable
    from faircall.evaluation.evaluate import load_run
    from faircall.evaluation.results import read_results
    from faircall.metrics.gates import check_metric, needs_label

    if Path(reference).suffix:
        run = read_results(Path(reference), job.decision, job.cases())
    else:
        run = load_run(reference, store)
    check_comparable(run.decision, job.decision)
    if metric:
        check_metric(job.decision, metric)
    needs_labels = metric is not None and needs_label(job.decision, metric)
    decided = {(t.case.id, t.case.fingerprint) for t in run.trials if t.verdict is not None}
    shared = [c.expected for c in job.cases() if (c.id, c.fingerprint) in decided]
    if not shared:
        raise InputError(f"The baseline {reference} has no verdict for any of these cases.")
    unlabelled = all(label is None for label in shared)
    if unlabelled and (any(t.case.expected is not None for t in run.trials) or needs_labels):
        raise InputError(
            f"No case of the baseline {reference} has a label, so no run could fall below it. "
            "Label some, or map their column with `--column expected=NAME`."
        )
    return run


def _compared(
    bases: "list[Run]", runs: "list[Run]", metric: str | None, store: "Store"
) -> "list[Comparison]":
    if not bases:
        return []
    from faircall.evaluation.comparison import compare

    found = [compare(base, run, metric=metric) for base, run in zip(bases, runs, strict=True)]
    for comparison in found:
        comparison.after.header.attachments["comparison"] = comparison.as_dict()
        store.save_header(comparison.after.header)  # So that a later report fails as this does.
    return found


def _print_comparison(comparison: "Comparison", cases: int) -> None:
    from faircall.report.console import open_console
    from faircall.report.terminal import print_comparison, print_sentence

    console = open_console()
    console.print()
    print_comparison(console, comparison, cases=cases)
    print_sentence(console, comparison)


def exit_status(runs: "Sequence[Run]") -> int:
    if any(run.missing_count for run in runs):
        return 3
    return 0 if all(run.passed for run in runs) else 1


def print_runs(
    runs: "Sequence[Run]", by: Sequence[str], mistakes: int, said: Sequence[str] = ()
) -> None:
    from faircall.report.console import open_console
    from faircall.report.terminal import print_grid, print_run

    console = open_console()
    for run in runs:
        print_run(console, run, by=by, mistakes=mistakes, said=said)
        if len(runs) > 1:
            console.print()
    if len(runs) > 1:
        print_grid(console, runs)


def _run(jobs: "list[Job]", settings: "Settings") -> "list[Run]":
    from faircall.cli.output import preload, progress, say
    from faircall.core.loop import wait_for
    from faircall.evaluation.runner import execute_all

    preload("faircall.metrics.quality", "faircall.report.terminal", after=0.3)
    label = jobs[0].decision.name if len(jobs) == 1 else f"{len(jobs)} runs"
    try:
        with progress(sum(job.planned for job in jobs), label) as step:
            return wait_for(execute_all(jobs, replace(settings, on_trial=step)))
    except KeyboardInterrupt:
        say("Interrupted. The replies so far are kept: the same command finishes the run.")
        raise SystemExit(130) from None


def _estimate(jobs: "list[Job]", settings: "Settings", *, batch: bool, as_json: bool) -> None:
    import msgspec

    from faircall.cli.output import print_json
    from faircall.core.loop import wait_for
    from faircall.evaluation.dry_run import estimate
    from faircall.report.words import counted, inert, money

    found = [wait_for(estimate(job, settings, batch=batch)) for job in jobs]
    if as_json:
        print_json(msgspec.to_builtins(found[0] if len(found) == 1 else found))
        return
    for each in found:
        cost = "at an unknown price" if each.cost is None else f"about {money(each.cost)}"
        more = f" Follow-up and argument checks add up to {each.second_calls:,} calls."
        local = f", {each.local_count:,} decided by the classifier" * bool(each.local_count)
        print(
            inert(f"{each.definition} on {each.model}: {counted(each.calls, 'call')}"),
            f"({each.cached_count:,} cached{local}), about {each.input_tokens:,} tokens in and",
            f"{each.output_tokens:,} out, {cost}.{more * bool(each.second_calls)}",
        )
