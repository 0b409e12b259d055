"""faircall eval"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import msgspec

from faircall.cli import options as o
from faircall.cli.output import preload, print_json, progress, say
from faircall.cli.parameters import Option
from faircall.core.errors import InputError
from faircall.core.loop import wait_for
from faircall.datasets.cases import load_cases
from faircall.datasets.selection import Selection
from faircall.definitions.references import files_of
from faircall.evaluation.engines import choose_engine
from faircall.evaluation.job import Job
from faircall.evaluation.run import Run
from faircall.evaluation.runner import Settings, execute_all
from faircall.evaluation.totals import Slicer
from faircall.providers.budget import Budget
from faircall.report.exports import check_target, export, summaries
from faircall.report.words import counted, inert, money
from faircall.store.store import Store

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison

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
    batch: o.Batch = False,
    ray: o.Ray = None,
    baseline: Annotated[
        str | None,
        Option(metavar="RUN", help="A run or a results file; exit with 1 if reliably worse."),
    ] = None,
    metric: o.Metric = None,
    out: o.Outs = None,
    mistakes: o.Mistakes = 10,
    as_json: o.Json = False,
) -> None:
    """Several definitions or models make a grid."""
    selection, by = Selection(split, where or (), since, until), by or []
    jobs = []
    for reference in definitions:
        for model in models or [None]:  # type: ignore[list-item]
            decision = o.decision_from(reference, model, reason)
            source = load_cases(decision, cases, o.pairs("--column", column))
            jobs.append(Job(decision, source, selection, repeat, cross_validate=cross_validate))
    if metric and not baseline:
        raise InputError("--metric names what decides against a baseline. Add `--baseline RUN`.")
    for job in jobs:
        for path in out or ():
            check_target(path, [*job.files, Path(baseline or ""), *files_of(job.decision)])
        for field in by:
            Slicer(field, job.cases())  # A bad field is refused before any call.
    warnings = list(dict.fromkeys(warning for job in jobs for warning in job.warnings))
    for warning in warnings:
        say(f"Warning: {warning}")
    with Store() as store:
        budget = None if max_cost is None else Budget(max_cost=max_cost)
        settings = Settings(store, cache=not no_cache, concurrency=concurrency, budget=budget)
        if dry_run:
            _estimate(jobs, settings, batch=batch, as_json=as_json)
            return
        settings = replace(settings, engine=choose_engine(batch, ray, store, say))
        if baseline:
            from faircall.evaluation.baseline import compare_with, load_baseline

            # Read before the new run is stored, so that `last` is the run before it.
            bases = [load_baseline(baseline, job, store, metric) for job in jobs]
        runs = _run(jobs, settings)
        comparisons = compare_with(bases, runs, metric, store) if baseline else []
        finish(runs, by, mistakes, out, as_json=as_json, comparisons=comparisons, said=warnings)


def finish(
    runs: Sequence[Run],
    by: Sequence[str],
    mistakes: int,
    out: Sequence[Path] | None,
    *,
    as_json: bool,
    comparisons: "Sequence[Comparison]" = (),
    said: Sequence[str] = (),
) -> NoReturn:
    """Print the runs, write their files and exit. `said` holds the notes already shown."""
    if as_json:
        print_json(summaries(runs, by))
        for reason in dict.fromkeys(filter(None, (run.header.stopped for run in runs))):
            say(f"The run stopped. {reason}")
    else:
        from faircall.report import terminal
        from faircall.report.console import open_console

        console = open_console()
        for run in runs:
            terminal.print_run(console, run, by=by, mistakes=mistakes, said=said)
            if len(runs) > 1:
                console.print()
        if len(runs) > 1:
            terminal.print_grid(console, runs)
        for comparison in comparisons:
            console.print()
            terminal.print_comparison(console, comparison, cases=mistakes)
            terminal.print_sentence(console, comparison)
    for shortfall in filter(None, (each.shortfall for each in comparisons)):
        say(f"The baseline is not met. {shortfall}")
    for path in out or ():
        export(runs, path, by)
    passed = all(run.passed for run in runs) and all(each.passed for each in comparisons)
    raise SystemExit(3 if any(run.missing_count for run in runs) else 0 if passed else 1)


def _run(jobs: list[Job], settings: Settings) -> list[Run]:
    preload("faircall.metrics.quality", "faircall.report.terminal", after=0.3)
    label = jobs[0].decision.name if len(jobs) == 1 else f"{len(jobs)} runs"
    try:
        with progress(sum(job.planned for job in jobs), label) as step:
            return wait_for(execute_all(jobs, replace(settings, on_trial=step)))
    except KeyboardInterrupt:
        say("Interrupted. The replies so far are kept: the same command finishes the run.")
        raise SystemExit(130) from None


def _estimate(jobs: list[Job], settings: Settings, *, batch: bool, as_json: bool) -> None:
    from faircall.evaluation.dry_run import estimate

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
