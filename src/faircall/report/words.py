"""Figures and text as every report shows them."""

import re
from typing import TYPE_CHECKING

from faircall.core.definition import Definition
from faircall.core.verdict import Trial

if TYPE_CHECKING:
    from faircall.metrics.quality import Metric

UNDEFINED = "–"  # noqa: RUF001
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TITLES = {"f1": "F1", "mae": "MAE", "spearman": "Spearman", "kappa": "Weighted kappa"}
_TITLES |= {"mean": "Mean score", "score_spearman": "Spearman, whole scores"}


def inert(text: str) -> str:
    """Escape control characters, so that a terminal cannot act on them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def figure(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.2f}".replace("-0.00", "0.00")


def signed(value: float | None) -> str:
    text = figure(value)
    return f"+{text}" if value and value > 0 and float(text) else text


def interval(metric: "Metric") -> str:
    return "" if metric.low is None else f"{figure(metric.low)} to {figure(metric.high)}"


def with_interval(metric: "Metric") -> str:
    if metric.low is None:
        return figure(metric.value)
    return f"{figure(metric.value)} ({figure(metric.low)}{UNDEFINED}{figure(metric.high)})"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNDEFINED
    if seconds >= 120:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if dollars == 0 or abs(dollars) >= 0.1:
        return f"${dollars:,.2f}"
    return f"${dollars:.{4 if abs(dollars) >= 0.001 else 6}f}"


def per_thousand(cost: float | None) -> str:
    """The cost of 1,000 cases, from that of one."""
    return money(None if cost is None else cost * 1000)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def title(definition: Definition, metric: str) -> str:
    """A metric's name in words."""
    if metric == "accuracy":
        return definition.shape.accuracy_title
    return _TITLES.get(metric, metric if "." in metric else metric.replace("_", " ").capitalize())


def result(definition: Definition, trial: Trial) -> str:
    """A trial's verdict in a few words, or the kind of its error."""
    if trial.verdict is None:
        return f"error ({trial.error.kind})" if trial.error else "error"
    return definition.shape.shown(trial.verdict.answer)


def explanation(trial: Trial, *, reply: bool = True) -> str:
    """A verdict's reason, or else its tool calls, or else (with `reply`) the model's reply."""
    verdict = trial.verdict
    assert verdict is not None
    calls = " ".join(f"{call.name}({call.arguments})" for call in verdict.tool_calls)
    return verdict.reason or calls or (verdict.reply if reply else "")
