"""Whether a run meets its definition's `require` lines."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.requirements import Requirement
from faircall.metrics.measures import Measure, measures, value_range
from faircall.metrics.quality import Metric
from faircall.metrics.tally import Cell

OTHER_FIGURES = (
    "percent_correct",
    "average_latency",
    "max_latency",
    "average_prompt_token_count",
    "max_prompt_token_count",
)


class Gate(Struct, frozen=True):
    metric: str
    requirement: str
    value: float | None
    met: bool
    why: str
    """The figure in words, or why there is none to trust."""


def _measures(definition: Definition) -> dict[str, Measure]:
    """What a run of this definition can have, over one unlabelled case."""
    answer = definition.shape.options(Case(inputs={}))[0].answer
    return measures(definition, [Cell(None, answer, 0.0)])


def needs_label(definition: Definition, metric: str) -> bool:
    return (measure := _measures(definition).get(metric)) is not None and not measure.among.any()


def check_metric(definition: Definition, name: str, others: Sequence[str] = ()) -> None:
    """Refuse a metric that no run of this definition could have, unless it is among `others`."""
    names = [*_measures(definition), *others]
    own_tools = definition.shape.prompt.observed and name.rpartition(".")[2] in names
    if name not in names and not own_tools:
        overall = [known for known in names if "." not in known]
        by_label = ", or LABEL.recall and the like" * (overall != names)
        raise InputError(
            f'{definition.name}: "{name}" is not a metric here, so it cannot decide whether a run '
            f"passes. Use {listing(overall)}{by_label}."
        )


def check_requirements(definition: Definition) -> None:
    """Refuse an unknown metric, and a bound that decides nothing or is in the wrong unit."""
    for name, text in definition.require.items():
        check_metric(definition, name, OTHER_FIGURES)
        line = Requirement.parse(name, text)
        low, high = (0, math.inf) if name in OTHER_FIGURES else value_range(definition, name)
        high, bound = 100 if name == "percent_correct" else high, line.bound
        if name == "percent_correct" and 0 < bound <= 1:
            problem, remedy = "is under 1%", f"It is in percent: write {100 * bound:g}"
        elif low < bound < high or line.holds(low) != line.holds(high):
            continue
        else:
            never = "fail" if line.holds(low) else "be met"
            problem, remedy = f"can never {never}, as it runs from {low:g} to {high:g}", ""
            if high == 1 and 1 <= bound <= 100:
                remedy = f"Write {bound / 100:g} or {bound:g}%"
        raise InputError(
            f'{definition.name}: require.{name} is "{text}", which {problem}. '
            f"{remedy or 'Give a bound inside that range'}."
        )


def gates(definition: Definition, metrics: Mapping[str, Metric], errors: int) -> list[Gate]:
    found = []
    for name, text in definition.require.items():
        requirement = Requirement.parse(name, text)
        value = getattr(metrics[name], requirement.part) if name in metrics else None
        why = "is undefined" if value is None else f"is {value:.4g}"
        if requirement.part != "value":
            why = f"has a {requirement.part} end that {why}"
        if errors:
            why += f", but {errors} case{'s' * (errors > 1)} got no verdict"
        met = value is not None and not errors and requirement.holds(value)
        found.append(Gate(name, requirement.text, value, met, f"{name} {why}"))
    return found
