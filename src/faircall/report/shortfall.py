"""Why a run missed a requirement: the figure, and the cases behind it."""

from collections.abc import Callable

from faircall.core.definition import Definition
from faircall.core.errors import excerpt
from faircall.core.requirements import Requirement
from faircall.core.verdict import Trial, Verdict
from faircall.evaluation.run import Run
from faircall.metrics.gates import Gate
from faircall.metrics.tally import cell_of
from faircall.report.words import counted, inert, interval, result

_MOST_LISTED = 10

# The figures that no label bears on, and what each verdict adds to them.
_AMOUNTS: dict[str, Callable[[Verdict], float | None]] = {
    "average_latency": lambda verdict: verdict.timed,
    "max_latency": lambda verdict: verdict.timed,
    "average_prompt_token_count": lambda verdict: verdict.usage.input_tokens,
    "max_prompt_token_count": lambda verdict: verdict.usage.input_tokens,
    "mean": lambda verdict: verdict.score,
    "argument_score": lambda verdict: verdict.argument_score,
}
# The mistakes that each metric counts: 1 is a false positive, and 3 a false negative.
_MISTAKES = {"precision": [1], "false_positive_rate": [1], "f1": [1, 3], "accuracy": [1, 3]}
_MISTAKES |= {"recall": [3], "false_negative_rate": [3]}


def shortfall(run: Run, gate: Gate) -> str:
    """Plain text, safe for a terminal."""
    lines = [f"{gate.why}; required {gate.requirement}"]
    if (metric := run.metrics.get(gate.metric)) and metric.low is not None:
        lines.append(f"95% interval {interval(metric)}, from {counted(metric.n, 'case')}.")
    if run.header.stopped:
        lines.append(f"The run stopped. {run.header.stopped}")
    for heading, trials in (("No verdict", run.errors), ("Behind the figure", _behind(run, gate))):
        if trials:
            first = f", the first {_MOST_LISTED}" * (len(trials) > _MOST_LISTED)
            lines += ["", f"{heading} ({counted(len(trials), 'case')}{first}):"]
            lines += [_line(run.decision, trial, gate.metric) for trial in trials[:_MOST_LISTED]]
    lines += ["", f"{run.header.name} on {run.model}. See every case: faircall report {run.id}"]
    return inert("\n".join(lines))


def _behind(run: Run, gate: Gate) -> list[Trial]:
    shape = run.decision.shape
    label, _, name = gate.metric.rpartition(".")
    too_high = Requirement.parse(gate.metric, gate.requirement).comparison.startswith("<")

    if amount := _AMOUNTS.get(name):
        sizes = ((amount(t.verdict), t) for t in run.trials if t.verdict is not None)
        known = [(size, trial) for size, trial in sizes if size is not None]
        return [trial for _, trial in sorted(known, key=lambda x: x[0], reverse=too_high)]
    decided = [(t, cell_of(run.decision, t)) for t in run.trials if t.verdict is not None]
    if name in (shape.rate, "block_rate"):
        return [
            t for t, c in decided if shape.tally(c.actual, c.actual, label or None)[0] == too_high
        ]
    wrong = [(t, c.wanted, c.actual) for t, c in decided if c.wanted is not None]
    wrong = [each for each in wrong if not shape.agree(*each[1:])]
    if name in _MISTAKES and (label or (run.quality.counts and name != "accuracy")):
        tallied = [(t, shape.tally(wanted, actual, label or None)) for t, wanted, actual in wrong]
        return [trial for trial, tally in tallied if any(tally[n] for n in _MISTAKES[name])]
    wrong.sort(key=lambda each: -shape.distance(*each[1:]))
    return [each[0] for each in wrong if name != "within_one" or shape.distance(*each[1:]) > 1]


def _line(definition: Definition, trial: Trial, metric: str) -> str:
    case, verdict = trial.case, trial.verdict
    outcome = f"got {result(definition, trial)}"
    if case.expected is not None:
        outcome = f"expected {definition.shape.shown(case.expected)}, {outcome}"
    amount = _AMOUNTS[metric](verdict) if verdict is not None and metric in _AMOUNTS else None
    if amount is not None:
        outcome += f" ({amount:.4g})"
    why = verdict.reason if verdict is not None else trial.error and trial.error.message
    text = f'  {excerpt(case.id)}  {outcome}: "{excerpt(case.text, 100)}"'
    return f"{text}\n      {excerpt(why, 160)}" if why else text
