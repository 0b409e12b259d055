"""The HTML report: one file of tabs, data and scripts, whose policy allows only those scripts."""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any, TextIO

import jinja2
import msgspec
from markupsafe import Markup

from faircall.core.errors import InputError
from faircall.core.spelling import number
from faircall.evaluation.comparison import Comparison
from faircall.evaluation.run import Run
from faircall.evaluation.totals import Totals
from faircall.report import comparison as compared
from faircall.report import findings, tables, words
from faircall.report.cascade import cascade_lines
from faircall.report.html import charts
from faircall.report.html.cases import changed_cases, run_cases
from faircall.report.html.diff import side_by_side
from faircall.report.table import as_cell

Tab = dict[str, Any]
"""A template's name, the tab's label, its charts, and whatever else the template reads."""

_LARGEST_MATRIX = 25
_MOST_LABELS = 100
_FEW_VALUES = 30
_UNDEFINED_IN_SLICES = ("kappa", "spearman", "precision", "recall")
"""Within one slice the label is often constant, which leaves these without a value."""


def write_runs(file: TextIO, runs: Sequence[Run], by: Sequence[str] = ()) -> None:
    """The page of a run, or of a grid with a tab for each run."""
    tabs: list[Tab] = []
    if len(runs) > 1:
        groups = findings.grid_groups(runs).items()
        found = {names: names and charts.trade_offs(part, names[0]) for names, part in groups}
        plots = {names: drawn for names, drawn in found.items() if drawn}
        tabs.append({"template": "grid.html", "label": "Overview", "runs": runs, "charts": plots})
    one_definition = len({run.header.name for run in runs}) == 1
    one_model = len({run.model for run in runs}) == 1
    for position, run in enumerate(runs, 1):
        parts = [run.header.name] * (one_model or not one_definition)
        label = " · ".join(parts + [run.model] * (not one_model))
        tabs.append(_run_tab(run, f"{position}. {label}", by, len(runs)))
    _write(file, ", ".join(dict.fromkeys(run.header.name for run in runs)), tabs)


def write_comparison(
    file: TextIO,
    comparison: Comparison,
    search: dict[str, Any] | None = None,
    by: Sequence[str] = (),
) -> None:
    """The page of a comparison, with the progress of the `search` that led to it, if any."""
    tab: Tab = {"template": "comparison.html", "label": "Comparison", "comparison": comparison}
    tab |= {"search": search, "charts": search and charts.progress(search)}
    tab["data"] = changed_cases(comparison, tabs=3)
    sides = {"Before": comparison.before, "After": comparison.after}
    tabs = [tab, *(_run_tab(run, label, by, tabs=3) for label, run in sides.items())]
    _write(file, f"{comparison.after.header.name}, before and after", tabs)


def notebook_html(run: Run) -> str:
    """A run's figures and requirements, which take their style from the notebook."""
    return _environment().get_template("notebook.html").render(run=run)


def _run_tab(run: Run, label: str, by: Sequence[str], tabs: int) -> Tab:
    slices = {field: run.slices(field) for field in by} if by else _likely_slices(run)
    names = [name for name in findings.headline_names(run) if name not in _UNDEFINED_IN_SLICES]
    started = None if run.from_file else datetime.fromisoformat(run.header.started).astimezone(UTC)
    return {
        "template": "run.html",
        "label": label,
        "run": run,
        "started": f"{started:%d %b %Y, %H:%M} UTC" if started else "From a results file",
        "matrix": _matrix(run),
        "labels": tables.labels(run, _MOST_LABELS),
        "slices": [tables.slices(run, field, parts, names) for field, parts in slices.items()],
        "charts": charts.run_charts(run),
        "data": run_cases(run, tabs),
    }


def _matrix(run: Run) -> list[tuple[str, list[tuple[int, int]]]]:
    """Each row's counts, with a shade from 0 to 5 for their share of the row."""
    confusion = run.quality.confusion
    return [
        (name, [(n, n and math.ceil(5 * n / sum(row.values()))) for n in row.values()])
        for name, row in (confusion.items() if len(confusion) <= _LARGEST_MATRIX else ())
    ]


def _likely_slices(run: Run) -> dict[str, dict[str, Totals]]:
    """Slices by the first two categorical fields, those with most mistakes first."""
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


def _write(file: TextIO, name: str, tabs: list[Tab]) -> None:
    style = _asset("base.css") + _asset("report.css") + _asset("cases.css")
    scripts = [_asset("tabs.js"), _asset("cases.js")]
    if any(tab["charts"] for tab in tabs):
        # Last, so that the figures and the cases show while the library is still being read.
        library = files("plotly").joinpath("package_data", "plotly.min.js")
        scripts += [library.read_text(encoding="utf-8"), _asset("charts.js")]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_source, scripts))}; "
        # Plotly writes styles as it draws. With nothing to fetch from, a style can leak nothing.
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment().get_template("page.html")
    trusted = {"style": Markup(style), "scripts": [Markup(script) for script in scripts]}
    file.writelines(page.generate(trusted, name=name, tabs=tabs, policy=policy))


def _asset(name: str) -> str:
    return files("faircall.report.html").joinpath(name).read_text(encoding="utf-8")


def _source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _embedded(value: Any) -> Markup:
    """JSON that cannot end the element that holds it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _along(value: float, axis: tuple[float, float]) -> str:
    """A value's position on an axis, as a percentage."""
    return f"{min(1, max(0, (value - axis[0]) / (axis[1] - axis[0]))):.1%}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faircall.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: words.inert(value) if type(value) is str else value,
    )
    environment.globals.update(words=words, findings=findings, tables=tables, compared=compared)
    environment.globals.update(cascade_lines=cascade_lines, side_by_side=side_by_side)
    environment.filters.update(embedded=_embedded, number="{:,}".format, along=_along, cell=as_cell)
    return environment
