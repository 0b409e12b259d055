"""Plotly figures as plain data. A colour is a token such as "--accent", which the page resolves."""

import html
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from faircall.core.errors import excerpt
from faircall.evaluation.run import Run
from faircall.metrics.tally import Floats, cell_of
from faircall.report.words import duration, inert, title

Chart = dict[str, Any]

_SERIES = ("--accent", "--orange", "--good", "--pink", "--cyan", "--olive", "--bad", "--muted")
_CURVES_AT_FIRST = 3
_CURVE_POINTS = 300
_SHARE = {"range": [-0.02, 1.04], "dtick": 0.25}


def _chart(heading: str, note: str, data: list[Chart], x: Chart, y: Chart) -> Chart:
    figure = {"data": data, "layout": {"xaxis": x, "yaxis": y}}
    return {"heading": heading, "note": note, "figure": figure, "key": []}


def _with_legend(chart: Chart, key: list[tuple[str, str, bool]]) -> Chart:
    """Add a legend: a name, a colour and whether it starts shown, for each trace's `meta`.
    The page draws it, as Plotly's own legend leaves no room for the chart on a phone."""
    return chart | {"key": key if len(key) > 1 else []}


def _axis(name: str, **settings: Any) -> Chart:
    return {"title": {"text": _plain(name)}, **settings}


def _plain(text: str, limit: int = 60) -> str:
    """Escape users' text, since Plotly reads tags and entities in its labels."""
    return html.escape(inert(excerpt(text, limit)), quote=False)


def run_charts(run: Run) -> dict[str, Chart]:
    """The charts "agreement" and "latency", each only if the run has data for it."""
    agreement = _scores(run) if run.decision.shape.points else _curves(run)
    found = {"agreement": agreement, "latency": _latency(run)}
    return {name: chart for name, chart in found.items() if chart}


def precision_recall(chances: Floats, wanted: Floats) -> tuple[Floats, Floats, Floats]:
    """Precision, recall and threshold at each distinct probability, from the highest down."""
    order = np.argsort(-chances, kind="stable")
    ends = np.flatnonzero(np.diff(chances[order], append=-1))
    hits = np.cumsum(wanted[order])[ends]
    return hits / (ends + 1), hits / hits[-1], chances[order][ends]


def _curves(run: Run) -> Chart | None:
    counts = run.quality.label_counts
    support = {label: c.tp + c.fn for label, c in counts.items() if label in run.decision.labels}
    labels = sorted(filter(support.get, support), key=lambda x: -support[x])[: len(_SERIES)]
    points: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for trial in run.trials:
        if trial.verdict is not None and (chances := trial.verdict.probabilities):
            wanted = cell_of(run.decision, trial).wanted
            for label in labels:
                if isinstance(wanted, tuple) and label in chances:
                    points[label].append((chances[label], label in wanted))
    data: list[Chart] = []
    key: list[tuple[str, str, bool]] = []
    for (label, pairs), colour in zip(points.items(), _SERIES, strict=False):
        table = np.array(pairs, dtype=np.float64)
        if not table[:, 1].any():
            continue
        curve = np.array(precision_recall(table[:, 0], table[:, 1]))
        kept = np.unique(np.linspace(0, len(curve[0]) - 1, _CURVE_POINTS).round().astype(int))
        precision, recall, threshold = curve[:, kept].round(4).tolist()
        name = _plain(label, 24)
        hover = "Precision %{y:.2f}, recall %{x:.2f}"
        shared: Chart = {"meta": len(key)}
        key.append((label, colour, len(key) < _CURVES_AT_FIRST))
        line = shared | {"x": recall, "y": precision, "customdata": threshold, "name": name}
        line |= {"mode": "lines", "line": {"color": colour, "width": 2}}
        data.append(line | {"hovertemplate": hover + "<br>at a threshold of %{customdata:.2f}"})
        now = shared | {"x": [run.metrics[f"{label}.recall"].value]}
        now |= {"y": [run.metrics[f"{label}.precision"].value]}
        data.append(now | _dots(colour, 11) | {"hovertemplate": hover + "<extra></extra>"})
    note = "What each threshold would give. A dot marks this run."
    if len(key) > _CURVES_AT_FIRST:
        note += " Choose among the commonest labels."
    axes = _axis("Recall", **_SHARE), _axis("Precision", **_SHARE)
    return _with_legend(_chart("Precision and recall", note, data, *axes), key) if data else None


def _dots(colour: str, size: float | list[float], opacity: float = 1) -> Chart:
    edge = {"color": "--surface", "width": 1.5}
    marker = {"color": colour, "size": size, "opacity": opacity, "line": edge}
    return {"mode": "markers", "marker": marker, "cliponaxis": False}


def _hover(texts: list[str]) -> Chart:
    return {"hovertext": texts, "hoverinfo": "text"}


def _scores(run: Run) -> Chart | None:
    low, high = run.decision.shape.points[0], run.decision.shape.points[-1]
    step = 0.1 if high - low <= 10 else math.ceil((high - low) / 50)
    pairs: Counter[tuple[float, float]] = Counter()
    for trial in run.trials:
        label, verdict = trial.case.expected, trial.verdict
        if verdict is not None and verdict.score is not None and isinstance(label, int | float):
            score = verdict.score if verdict.mean is None else verdict.mean
            pairs[round(label / step) * step, round(score / step) * step] += 1
    if not pairs:
        return None
    most = max(pairs.values())
    sizes = [round(max(6, 28 * (n / max(most, 6)) ** 0.5), 1) for n in pairs.values()]
    dots = {"x": [x for x, _ in pairs], "y": [y for _, y in pairs]} | _dots("--accent", sizes, 0.7)
    dots |= _hover([f"Label {x:g}, judge {y:g}: {n:,}" for (x, y), n in pairs.items()])
    ideal: Chart = {"x": [low, high], "y": [low, high], "mode": "lines", "hoverinfo": "skip"}
    ideal["line"] = {"color": "--line-strong", "width": 1.5, "dash": "dot"}
    margin = (high - low) * 0.08
    span = {"range": [low - margin, high + margin], "dtick": 1 if high - low <= 10 else None}
    weighted = "score_spearman" in run.metrics
    return _chart(
        "Judge against labels",
        "A larger dot holds more cases. On the dotted line the two agree.",
        [ideal, dots],
        _axis("Expected score", **span),
        _axis("Judge's weighted score" if weighted else "Judge's score", **span),
    )


def _latency(run: Run) -> Chart | None:
    timed = (t.verdict.timed for t in run.trials if t.verdict is not None)
    seconds = np.fromiter(filter(None, timed), float)
    if not seconds.size:
        return None
    median, slow = np.percentile(seconds, [50, 95]).tolist()
    counts, edges = np.histogram(seconds, bins=36, range=(0, seconds.max()))
    unit, scale = ("Seconds", 1) if seconds.max() >= 2 else ("Milliseconds", 1000)
    bars = {"type": "bar", "x": ((edges[1:] + edges[:-1]) / 2 * scale).tolist()}
    bars |= {"y": counts.tolist(), "marker": {"color": "--accent", "cornerradius": 2}}
    spans = zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False)
    bars |= _hover([f"{duration(a)} to {duration(b)}: {n:,}" for a, b, n in spans])
    note = f"Median {duration(median)}; 95% within {duration(slow)}."
    return _chart("Latency", note, [bars], _axis(unit, showgrid=False), _axis("Verdicts"))


def trade_offs(runs: Sequence[tuple[int, Run]], metric: str) -> list[Chart]:
    """Quality against cost and against latency, for runs with their numbers."""

    def cost(run: Run) -> float | None:
        return None if run.totals.cost_per_case is None else run.totals.cost_per_case * 1000

    found = [
        _trade_off(runs, metric, "cost", "US dollars per 1,000 cases", cost),
        _trade_off(runs, metric, "latency", "Seconds per case", lambda r: r.totals.latency.mean),
    ]
    return [chart for chart in found if chart]


def _trade_off(
    runs: Sequence[tuple[int, Run]],
    metric: str,
    what: str,
    unit: str,
    price: Callable[[Run], float | None],
) -> Chart | None:
    known = {n: run for n, run in runs if None not in (run.metrics[metric].value, price(run))}
    if not known:
        return None
    found = [run.metrics[metric] for run in known.values()]
    dots: Chart = {"x": [price(run) for run in known.values()], "y": [m.value for m in found]}
    dots |= _dots("--accent", 22) | {"mode": "markers+text", "text": list(map(str, known))}
    dots |= _hover([f"{_plain(r.header.name)} on {_plain(r.model)}" for r in known.values()])
    dots["textfont"] = {"color": "--on-accent"}
    dots["error_y"] = {
        "array": [_gap(m.value, m.high) for m in found],
        "arrayminus": [_gap(m.low, m.value) for m in found],
        "color": "--accent",
        "thickness": 1.5,
        "width": 4,
    }
    note = "Runs by their numbers, with 95% intervals."
    if left_out := [str(number) for number, _ in runs if number not in known]:
        note += f" Left out for want of a figure: {', '.join(left_out)}."
    axes = _axis(unit, rangemode="tozero"), _axis(title(runs[0][1].decision, metric))
    return _chart(f"Quality against {what}", note, [dots], *axes)


def _gap(low: float | None, high: float | None) -> float | None:
    return None if low is None or high is None else high - low


def progress(search: dict[str, Any]) -> Chart | None:
    """Each candidate of an `improve` run, and the best so far."""
    tried = [step for step in search["steps"] if step["value"] is not None]
    best = [step for step in search["steps"] if step["best"] is not None]
    if not tried and not best:
        return None
    line = {"x": [s["calls"] for s in best], "y": [s["best"] for s in best], "meta": 0}
    line |= {"mode": "lines", "line": {"color": "--accent", "width": 2.5, "shape": "hv"}}
    dots = {"x": [s["calls"] for s in tried], "y": [s["value"] for s in tried], "meta": 1}
    texts = [f"{_plain(s['change'])}<br>{s['cases']:,} cases: {_plain(s['fate'])}" for s in tried]
    chart = _chart(
        "Progress of the search",
        "Scores on the cases that the search used, so they flatter. The held-out test decides.",
        [line | {"hoverinfo": "y"}, dots | _dots("--muted", 10) | _hover(texts)],
        _axis("Model calls", rangemode="tozero"),
        _axis(search["goal"]),
    )
    return _with_legend(chart, [("Best so far", "--accent", True), ("Candidates", "--muted", True)])
