"""faircall compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from faircall.cli import options as o
from faircall.cli.parameters import Argument, Option
from faircall.core.errors import InputError

if TYPE_CHECKING:
    from faircall.running.run import Run
    from faircall.store.store import Store

_RUN = "A run's id, last, last~1, or a results file."
Metric = Annotated[
    str | None,
    Option(metavar="NAME", help="The metric that decides. Default: accuracy; mae for a scale."),
]
Reports = Annotated[
    list[Path] | None,
    Option("--out", "-o", metavar="FILE", help="Also write the comparison: .html, .md or .json."),
]


def command(
    before: Annotated[str, Argument(metavar="RUN", help=_RUN)] = "last~1",
    after: Annotated[str, Argument(metavar="RUN", help=_RUN)] = "last",
    metric: Metric = None,
    definition: Annotated[
        str | None, Option(metavar="DEF", help="What was run, if both runs are results files.")
    ] = None,
    show: Annotated[int, Option(min=0, metavar="N", help="How many changed cases to list.")] = 10,
    out: Reports = None,
    as_json: o.Json = False,
) -> None:
    """Pair two runs by case, and say whether the second is better."""
    from faircall.cli.output import print_json
    from faircall.report.comparison import print_comparison, print_sentence
    from faircall.report.console import open_console
    from faircall.report.exports import COMPARISON_FORMATS, check_target, export_comparison
    from faircall.running.comparison import compare
    from faircall.store.store import Store

    for path in out or ():
        check_target(path, [Path(before), Path(after)], COMPARISON_FORMATS)
    with Store() as store:
        comparison = compare(*_runs(before, after, definition, store), metric=metric)
        if as_json:
            print_json(comparison.as_dict())
        else:
            print_comparison(console := open_console(), comparison, cases=show)
            print_sentence(console, comparison)
        for path in out or ():
            export_comparison(comparison, path)
    raise SystemExit(3 if comparison.errored else 0)


def _runs(before: str, after: str, definition: str | None, store: "Store") -> "list[Run]":
    from faircall.files.cases import load_cases
    from faircall.running.evaluation import load_run
    from faircall.running.results import read_results

    stored = {name: load_run(name, store) for name in (before, after) if not Path(name).suffix}
    if like := next(iter(stored.values()), None):
        decision, cases = (
            like.decision,
            [trials[0].case for trials in like.by_case()] if len(stored) < 2 else [],
        )
    elif definition:
        decision = o.decision_from(definition)
        cases = list(load_cases(decision)) if decision.cases else []
    else:
        raise InputError("Results files do not say what was run. Add `--definition DEF`.")
    return [
        stored.get(name) or read_results(Path(name), decision, cases) for name in (before, after)
    ]
