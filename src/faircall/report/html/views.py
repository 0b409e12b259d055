"""What each kind of tab shows. The templates lay it out."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from faircall.core.answers import number
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.evaluation.comparison import Comparison, lower_is_better
from faircall.evaluation.run import Run
from faircall.evaluation.totals import Totals
from faircall.metrics.measures import DESCRIPTIVE
from faircall.report.cascade import cascade_lines
from faircall.report.findings import (
    baseline_line,
    error_lines,
    families,
    headline_names,
    running_costs,
    search_line,
    standing,
    worst_labels,
)
from faircall.report.html import charts
from faircall.report.html.cases import Allowance, changed_cases, run_cases
from faircall.report.html.diff import side_by_side
from faircall.report.terminal import usage_line

Tab = dict[str, Any]

_LARGEST_MATRIX = 25
_MOST_LABELS = 100
_FEW_VALUES = 30


def run_tab(run: Run, label: str, by: Sequence[str], allowance: Allowance) -> Tab:
    decided = run.count > run.error_count
    slices = {field: run.slices(field) for field in by} if by else _likely_slices(run)
    return {
        "template": "run.html",
        "label": label,
        "run": run,
        "started": _started(run),
        "standing": standing(run),
        "against": baseline_line(run),
        "headlines": headline_names(run),
        "decided": decided,
        "errors": error_lines(run),
        "cascade": cascade_lines(run),
        "matrix": _matrix(run),
        "labels": worst_labels(run, _MOST_LABELS),
        "slices": slices if decided else {},
        "unstable": len(run.unstable()),
        "usage": usage_line(run),
        "charts": charts.run_charts(run),
        "data": run_cases(run, allowance),
    }


def _started(run: Run) -> str:
    if run.from_file:
        return "From a results file"
    return f"{datetime.fromisoformat(run.header.started).astimezone(UTC):%d %b %Y, %H:%M} UTC"


def _matrix(run: Run) -> list[tuple[str, list[tuple[int, int]]]]:
    """Each row's counts, with a shade from 0 to 5 for their share of the row."""
    confusion = run.quality.confusion
    return [
        (name, [(n, n and math.ceil(5 * n / sum(row.values()))) for n in row.values()])
        for name, row in (confusion.items() if len(confusion) <= _LARGEST_MATRIX else ())
    ]


def _likely_slices(run: Run) -> dict[str, dict[str, Totals]]:
    """Slices by the first two fields that sort most cases into a few named kinds. The slices
    with most mistakes come first."""
    sample = [trial.case for trial in islice(run.trials, 2000)]
    values: dict[str, list[str]] = defaultdict(list)
    for case in sample:
        for field, value in case.metadata.items():
            if isinstance(value, str) and 0 < len(value) <= 60 and number(value) is None:
                values[field].append(value)
    found = {}
    for field, met in values.items():
        if len(met) > len(sample) / 2 and 1 < len(set(met)) <= min(_FEW_VALUES, len(met) / 3):
            try:
                slices = run.slices(field).items()
            except InputError:
                continue  # Later cases had too many values, and nobody asked for this field.
            found[field] = dict(sorted(slices, key=lambda pair: -pair[1].outcomes["wrong"]))
        if len(found) == 2:
            break
    return found


def grid_tab(runs: Sequence[Run]) -> Tab:
    groups = [
        {"names": names, "runs": members, "charts": names and charts.trade_offs(members, names[0])}
        for names, members in families(runs).items()
    ]
    return {
        "template": "grid.html",
        "label": "Overview",
        "runs": runs,
        "standings": [standing(run) for run in runs],
        "groups": groups,
        "charts": any(group["charts"] for group in groups),
    }


def comparison_tab(
    comparison: Comparison, search: dict[str, Any] | None, allowance: Allowance
) -> Tab:
    metrics = {name: found for name, found in comparison.metrics.items() if "." not in name}
    metrics[comparison.metric] = comparison.metrics[comparison.metric]
    ends = [abs(end) for m in metrics.values() for end in (m.low, m.difference, m.high) if end]
    return {
        "template": "comparison.html",
        "label": "Comparison",
        "comparison": comparison,
        "metrics": {name: (m, _tone(name, m.low, m.high)) for name, m in metrics.items()},
        "reach": max(ends, default=1),
        "diff": side_by_side(comparison.prompt_diff),
        "running_costs": running_costs(comparison),
        "search": search,
        "search_line": search and search_line(search),
        "charts": search and charts.progress(search),
        "data": changed_cases(comparison, allowance),
    }


def _tone(metric: str, low: float | None, high: float | None) -> str:
    """A difference is coloured only where its interval leaves out zero."""
    if low is None or high is None or low <= 0 <= high or metric in DESCRIPTIVE:
        return "plain"
    return "good" if (low > 0) != lower_is_better(metric) else "bad"


def axis_place(definition: Definition, metric: str, value: float) -> float:
    """Where a value lies among those that its metric can take, in percent."""
    low, high = (-1, 1) if metric in ("kappa", "spearman", "score_spearman") else (0, 1)
    scale = definition.argument_judge if metric == "argument_score" else definition
    if scale is not None and scale.shape == "scale":
        first, last = scale.points[0], scale.points[-1]
        ranges = {"mae": (0, last - first), "bias": (first - last, last - first)}
        ranges |= dict.fromkeys(("mean", "argument_score"), (first, last))
        low, high = ranges.get(metric, (low, high))
    return round(100 * min(1, max(0, (value - low) / (high - low))), 1)
