"""faircall compare"""

from pathlib import Path
from typing import Annotated

from faircall.cli import options as o
from faircall.cli.output import print_json
from faircall.cli.parameters import Argument, Option
from faircall.core.errors import InputError
from faircall.datasets.cases import load_cases
from faircall.evaluation.comparison import compare
from faircall.evaluation.evaluate import load_run
from faircall.evaluation.results import read_results
from faircall.evaluation.run import Run
from faircall.report import exports
from faircall.report.console import open_console
from faircall.report.terminal import print_comparison, print_sentence
from faircall.store.store import Store

_RUN = "A run's id, last, last~1, or a results file."
Reports = Annotated[
    list[Path] | None,
    Option("--out", "-o", metavar="FILE", help="Also write the comparison: .html, .md or .json."),
]


def command(
    before: Annotated[str, Argument(metavar="RUN", help=_RUN)] = "last~1",
    after: Annotated[str, Argument(metavar="RUN", help=_RUN)] = "last",
    metric: o.Metric = None,
    definition: Annotated[
        str | None, Option(metavar="DEF", help="What was run, if both runs are results files.")
    ] = None,
    cases: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The cases of a .json summary, if not its own."),
    ] = None,
    show: Annotated[int, Option(min=0, metavar="N", help="How many changed cases to list.")] = 10,
    out: Reports = None,
    as_json: o.Json = False,
) -> None:
    with Store() as store:
        runs = _runs(before, after, definition, cases, store)
        for path in out or ():
            inputs = [Path(before), Path(after), *(cases or ()), *exports.inputs_of(runs)]
            exports.check_target(path, inputs, exports.COMPARISON_FORMATS)
        comparison = compare(*runs, metric=metric)
        if as_json:
            print_json(comparison.as_dict())
        else:
            print_comparison(console := open_console(), comparison, cases=show)
            print_sentence(console, comparison)
        for path in out or ():
            exports.export_comparison(comparison, path)
    raise SystemExit(3 if comparison.errored else 0)


def _runs(
    before: str, after: str, definition: str | None, file: list[Path] | None, store: Store
) -> list[Run]:
    runs = {name: load_run(name, store) for name in (before, after) if not Path(name).suffix}
    if not (runs or definition):
        raise InputError("Results files do not say what was run. Add `--definition DEF`.")
    decision = next(iter(runs.values())).decision if runs else o.decision_from(definition or "")
    files = [name for name in (before, after) if name not in runs]
    summaries = [name for name in files if Path(name).suffix.lower() == ".json"]
    runs |= {n: read_results(Path(n), decision, ()) for n in files if n not in summaries}
    if summaries:
        # A summary has only ids. Its cases are those of the other side, if that has any.
        cases = [trial.case for run in runs.values() for trial in run.trials]
        if file or (not cases and decision.cases):
            cases = list(load_cases(decision, file))
        runs |= {name: read_results(Path(name), decision, cases) for name in summaries}
    return [runs[before], runs[after]]
