"""Runs as JUnit XML: for each run, a suite of its requirements and a suite of its cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO
from xml.sax.saxutils import escape, quoteattr

from faircall.core.errors import excerpt
from faircall.evaluation.run import Run
from faircall.evaluation.totals import outcome_of
from faircall.report.findings import baseline_line, error_lines
from faircall.report.words import inert, result

_NOT_XML = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}
_ELEMENTS = {"right": "", "wrong": "failure", "error": "error", "unlabelled": "skipped"}


class _Test(NamedTuple):
    name: str
    problem: str = ""
    """The element that says what went wrong; empty for a pass."""
    message: str = ""
    detail: str = ""
    seconds: float = 0.0


def write_junit(file: TextIO, runs: Sequence[Run]) -> None:
    suites: list[tuple[str, Counter[str], Iterable[_Test]]] = []
    for run in runs:
        name = f"{run.header.name} on {run.model}"
        gates = list(_requirements(run))
        cases = Counter({_ELEMENTS[kind]: count for kind, count in run.totals.outcomes.items()})
        suites.append((f"{name}: requirements", Counter(test.problem for test in gates), gates))
        suites.append((f"{name}: cases", cases, _cases(run)))
    overall = sum((counts for _, counts, _ in suites), Counter[str]())
    file.write('<?xml version="1.0" encoding="utf-8"?>\n')
    file.write(f'<testsuites name="faircall" {_counts(overall)}>\n')
    for name, counts, tests in suites:
        skipped = f'skipped="{counts["skipped"]}"'
        file.write(f"  <testsuite name={_quoted(name)} {_counts(counts)} {skipped}>\n")
        file.writelines(_element(name, test) for test in tests)
        file.write("  </testsuite>\n")
    file.write("</testsuites>\n")


def _requirements(run: Run) -> Iterator[_Test]:
    missing = f"No verdict for {run.missing_count:,}."
    problem = "error" if run.missing_count else ""
    yield _Test("every case has a verdict", problem, missing, "\n".join(error_lines(run)))
    for gate in run.gates:
        yield _Test(f"{gate.metric} {gate.requirement}", "" if gate.met else "failure", gate.why)
    if against := baseline_line(run):
        problem = "failure" if against.tone == "bad" else ""
        yield _Test("no worse than the baseline", problem, against.user)


def _cases(run: Run) -> Iterator[_Test]:
    decision = run.decision
    for trial in run.trials:
        case, verdict = trial.case, trial.verdict
        repeat = f" (repeat {trial.repeat + 1})" * (run.header.repeat > 1)
        name = f"{case.id}{repeat}: {excerpt(case.text, 60)}"
        problem = _ELEMENTS[outcome_of(decision, trial)]
        if verdict is None:
            assert trial.error is not None
            yield _Test(name, problem, f"{trial.error.kind}: {trial.error.message}", case.text)
            continue
        expected = decision.shape.shown(case.expected)
        wanted = "No label" if case.expected is None else f"Expected {expected}"
        detail = case.text + (f"\n\nReason: {verdict.reason}" if verdict.reason else "")
        message = f"{wanted}, got {result(decision, trial)}."
        yield _Test(name, problem, message, detail, verdict.latency)


def _element(suite: str, test: _Test) -> str:
    start = f"    <testcase classname={_quoted(suite)} name={_quoted(test.name)}"
    start += f' time="{test.seconds:.3f}"'
    if not test.problem:
        return f"{start}/>\n"
    detail = escape(_legal(test.detail))
    problem = f"<{test.problem} message={_quoted(test.message)}>{detail}</{test.problem}>"
    return f"{start}>{problem}</testcase>\n"


def _counts(counts: Counter[str]) -> str:
    return f'tests="{counts.total()}" failures="{counts["failure"]}" errors="{counts["error"]}"'


def _quoted(text: str) -> str:
    return quoteattr(_legal(text))


def _legal(text: str) -> str:
    """XML has no way to hold most control characters, so they are written out."""
    return inert(text).translate(_NOT_XML)
