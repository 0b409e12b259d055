"""Whether a run meets its definition's `require` lines."""

from collections.abc import Mapping

from msgspec import Struct

from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.requirements import Requirement
from faircall.metrics.measures import DESCRIPTIVE, measures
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


def check_deciding(definition: Definition, metric: str) -> None:
    """Refuse a metric that could decide no comparison of this definition's runs."""
    names = [n for n in _names(definition) if n.rpartition(".")[2] not in DESCRIPTIVE]
    if not _is_among(definition, metric, names):
        raise InputError(f'"{metric}" cannot decide a comparison here. Use {listing(names[:12])}.')


def _names(definition: Definition) -> list[str]:
    return list(measures(definition, [Cell(0, 0, 0.0)] if definition.shape == "scale" else []))


def _is_among(definition: Definition, name: str, names: list[str]) -> bool:
    # Cases can bring tools of their own.
    return name in names or (definition.shape == "tools" and name.rpartition(".")[2] in names)


def check_names(definition: Definition) -> None:
    """Refuse a requirement on a metric that no run of this definition could have."""
    names = [*_names(definition), *OTHER_FIGURES]
    by_label = "" if definition.shape == "scale" else ", or LABEL.recall and the like"
    for name in definition.require:
        if not _is_among(definition, name, names):
            overall = [known for known in names if "." not in known]
            raise InputError(
                f'{definition.name}: "require" names "{name}", which is not a metric here. '
                f"Use {listing(overall)}{by_label}."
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
