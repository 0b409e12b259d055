"""faircall rescore"""

from typing import Annotated

from faircall.cli import options as o
from faircall.cli.evaluate import finish
from faircall.cli.parameters import Argument
from faircall.evaluation.evaluate import load_run
from faircall.evaluation.results import rescore
from faircall.report.exports import check_target, inputs_of
from faircall.store.store import Store


def command(
    reference: Annotated[str, Argument(metavar="RUN", help="A run's id, last or last~1.")] = "last",
    cases: o.CasesFile = None,
    column: o.Columns = None,
    by: o.By = None,
    out: o.Outs = None,
    mistakes: o.Mistakes = 10,
    as_json: o.Json = False,
) -> None:
    """Calls no model."""
    with Store() as store:
        old = load_run(reference, store)
        for path in out or ():
            check_target(path, [*(cases or ()), *inputs_of([old])])
        run = rescore(old, cases, columns=o.pairs("--column", column), store=store)
        finish([run], by or [], mistakes, out, as_json=as_json)
