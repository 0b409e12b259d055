"""Runs with known verdicts, for the reports' tests."""

import faircall
from faircall.core.case import Case
from faircall.core.messages import Usage
from faircall.core.verdict import Failure, Trial, Verdict
from faircall.evaluation.run import Run
from faircall.store.store import RunHeader
from tests.samples import TOPIC

AWKWARD = (
    '</script><!-- <img src="x.png"><em>a</em> ]]> \x1b[31m [bold]b[/] `c` \\| @d {{ 1 }} &lt;'
)


def trial(text, expected, actual, id=None, metadata=None, cost=None, **verdict):
    """An `actual` of None makes an error."""
    expected = tuple(expected) if isinstance(expected, list) else expected
    case = Case(id=id or text, inputs={"input": text}, expected=expected, metadata=metadata or {})
    if actual is None:
        return Trial(case, error=Failure("timeout", "No reply came."))
    answer = {"labels": tuple(actual)} if isinstance(actual, list) else {"score": actual}
    return Trial(case, Verdict(**answer, usage=Usage(cost=cost), **verdict))


def run_of(document, trials, name="sample", **header):
    decision = faircall.load(document)
    facts = {"id": "0a1b2c3d", "started": "2027-01-01T09:00:00+00:00", "planned": len(trials)}
    described = {"name": name, "model": decision.model.name, "document": document, "folder": "."}
    return Run(RunHeader(**(facts | described | header)), decision, trials)


def topic_run(**changes):
    """37 right, then 3 wrong, then an error."""
    answers = [["bug"]] * 37 + [["billing"], ["other"], ["other"], None]
    trials = [
        trial(f"ticket {n}", ["bug"], a, reason=f"Because {n}.") for n, a in enumerate(answers)
    ]
    return run_of(TOPIC | changes, trials)
