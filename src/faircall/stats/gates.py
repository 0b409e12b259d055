"""Whether a run meets its definition's `require` lines."""

from collections.abc import Mapping

from msgspec import Struct

from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.requirements import Requirement
from faircall.stats.measures import measures
from faircall.stats.metrics import Metric
from faircall.stats.tally import Cell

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


def check_names(definition: Definition) -> None:
    """Refuse a requirement on a metric that no run of this definition could have."""
    cells = [Cell(0, 0, 0.0)] if definition.shape == "scale" else []
    names = [*measures(definition, cells), *OTHER_FIGURES]
    for name in definition.require:
        # Cases can bring tools of their own.
        of_any_tool = definition.shape == "tools" and name.rpartition(".")[2] in names
        if name not in names and not of_any_tool:
            overall = [known for known in names if "." not in known]
            raise InputError(
                f'{definition.name}: "require" names "{name}", which is not a metric here. '
                f"Use {listing(overall)}" + ("." if cells else ", or LABEL.recall and the like.")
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
