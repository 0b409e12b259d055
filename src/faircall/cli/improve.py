"""faircall improve"""

import shlex
from pathlib import Path
from typing import Annotated

from faircall.cli import options as o
from faircall.cli.output import print_json, progress, say
from faircall.cli.parameters import Option
from faircall.core.errors import DecisionError
from faircall.core.loop import wait_for
from faircall.definitions.references import files_of
from faircall.optimize.export import check_form, request_fields
from faircall.optimize.improvement import Improvement, Improver, Options
from faircall.optimize.rival import better_classifier
from faircall.optimize.saving import check_target, yaml_diff
from faircall.optimize.search import Step
from faircall.report import exports
from faircall.report.console import open_console, styled
from faircall.report.terminal import print_comparison, print_sentence
from faircall.report.words import counted, figure, money
from faircall.store.store import Store

_OUT = "The new definition. It is written only on a reliable gain."


def command(
    definition: o.Def,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help=_OUT)],
    force: o.Force = False,
    cases: o.CasesFile = None,
    column: o.Columns = None,
    model: o.Model = None,
    reason: o.Reason = None,
    writer: Annotated[
        str | None, Option(metavar="M", help="A stronger model to rewrite with.")
    ] = None,
    goal: Annotated[
        str | None, Option(metavar="METRIC", help="What to raise. Default: f1; kappa for a scale.")
    ] = None,
    min_precision: Annotated[
        float | None, Option(metavar="P", help="Raise recall while precision stays at least this.")
    ] = None,
    meanings: Annotated[bool, Option("--meanings", help="Reword labels' meanings too.")] = False,
    max_calls: Annotated[
        int | None, Option(min=1, metavar="N", help="A hard limit, with the final test included.")
    ] = None,
    max_cost: o.MaxCost = None,
    concurrency: o.Concurrency = None,
    seed: Annotated[int, Option(metavar="N", help="Another seed gives another search.")] = 0,
    export: Annotated[
        str | None,
        Option(metavar="FORM", help="Print a tool decision for openai, responses or anthropic."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a report: .html, .md or .json.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    start, columns = o.decision_from(definition, model, reason), o.pairs("--column", column)
    check_target(start, out, force=force)
    if report:
        exports.check_target(report, [*(cases or ()), *files_of(start)], exports.COMPARISON_FORMATS)
    if export:
        check_form(start, export)
    with Store() as store:
        options = Options(goal=goal, min_precision=min_precision, writer=writer, meanings=meanings)
        options |= Options(max_calls=max_calls, max_cost=max_cost, concurrency=concurrency)
        options |= Options(seed=seed, columns=columns, store=store)
        found = _search(improver := Improver(start, cases, options), out)
        if found.reliable:
            found.save(out, force=force)
        rival = wait_for(better_classifier(found, improver))
        proven = found.decision if found.reliable else found.start
        exported = {"export": request_fields(proven, export)} if export else {}
        if export and not found.reliable:
            say("With no reliable gain, the export is of the original definition.")
        if as_json:
            counts = {"calls": found.calls, "search_calls": found.search_calls, "cost": found.cost}
            told = {"reliable": found.reliable, "sentence": found.sentence}
            told |= {"out": str(out) if found.reliable else None, "run": found.comparison.after.id}
            compared = {"comparison": found.comparison.as_dict()}
            compared |= {"classifier": rival.as_dict()} if rival else {}
            print_json(found.history | counts | told | exported | compared)
        elif export:
            print_json(exported["export"])
        if not as_json:
            _print(found, out, aside=bool(export))
        if rival:
            given = [
                *(f"--cases={c}" for c in cases or ()),
                *(f"--column={c}" for c in column or ()),
            ]
            learn = shlex.join(["faircall", "learn", definition, *given])
            change = rival.metrics[rival.metric]
            say(
                f"A trained classifier beats the best prompt on test: {rival.metric} "
                f"{figure(change.after)} against {figure(change.before)}. It needs no key, but "
                f"gives no reasons or arguments. Make it with: {learn}"
            )
        if report:
            exports.export_comparison(found.comparison, report, found.history)
        if found.comparison.errored:
            say(f"{len(found.comparison.errored):,} test cases got no verdict.")
            raise SystemExit(3)


def _search(improver: Improver, out: Path) -> Improvement:
    def show(step: Step) -> None:
        score = f"{improver.goal.metric} {figure(step.value)} on {step.cases} dev cases, "
        say(f"{step.calls:>5} calls  {step.change}: {score * bool(step.cases)}{step.fate}")

    splits = improver.splits
    say(
        f"Raising {improver.goal} within {improver.max_calls:,} calls: learning on "
        f"{len(splits.train):,} cases, choosing on {len(splits.dev):,}, "
        f"testing on {len(splits.test):,}."
    )
    try:
        with progress(improver.max_calls, "improve") as step:
            improver.on_step, improver.on_call = show, step
            return wait_for(improver.run())
    except (KeyboardInterrupt, DecisionError) as stop:
        say(f"The search stopped. {stop}".strip())
        kept = None if improver.best is improver.start else improver.store_best()
        say(f"{_not_written(out, kept)} The same command resumes from the cache.")
        raise SystemExit(3 if isinstance(stop, DecisionError) else 130) from None


def _not_written(out: Path, run: str | None) -> str:
    """`run` holds the best candidate, if any beat the start."""
    if run is None:
        return f"Nothing beat the start, so {out} was not written."
    return (
        f"{out} was not written. The best candidate, which is unproven, stays in the store: "
        f"`faircall report {run} --out {shlex.quote(str(out))}` writes it."
    )


def _print(found: Improvement, out: Path, *, aside: bool) -> None:
    console = open_console(stderr=aside)
    diff = yaml_diff(found.start, found.decision, out)
    print_comparison(console, found.comparison, cases=5, diff=diff)
    kept = None if found.decision is found.start else found.comparison.after.id
    outcome = f"Wrote {out}." if found.reliable else _not_written(out, kept)
    spent = f"{counted(found.calls, 'call')}; new spend {money(found.cost)}."
    console.print(styled(f"{spent} {outcome}"), soft_wrap=True)
    print_sentence(console, found.comparison, found.sentence)
