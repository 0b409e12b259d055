"""faircall rescore"""

from typing import Annotated

from faircall.cli import options as o
from faircall.cli.parameters import Argument


def command(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, last or last~1.")] = "last",
    cases: o.CasesFile = None,
    column: o.Columns = None,
    by: o.By = None,
    out: o.Outs = None,
    mistakes: o.Mistakes = 10,
    as_json: o.Json = False,
) -> None:
    """Score a stored run against corrected labels. Calls no model."""
    from faircall.cli.evaluate import exit_status, print_runs
    from faircall.cli.output import print_json
    from faircall.evaluation.evaluate import load_run
    from faircall.evaluation.results import rescore
    from faircall.report.exports import check_target, export, inputs_of, summaries
    from faircall.store.store import Store

    with Store() as store:
        old = load_run(run, store)
        for path in out or ():
            check_target(path, [cases, *inputs_of([old])])
        runs = [rescore(old, cases, columns=o.pairs("--column", column), store=store)]
        if as_json:
            print_json(summaries(runs, by or []))
        else:
            print_runs(runs, by or [], mistakes)
        for path in out or ():
            export(runs, path, by or [])
        raise SystemExit(exit_status(runs))
