"""Put a page together: its tabs, its data, its scripts, and a policy that allows only those."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TextIO

import jinja2
import msgspec
from markupsafe import Markup

from faircall.core.answers import shown
from faircall.evaluation.run import Run
from faircall.report import words
from faircall.report.findings import signed
from faircall.report.html.cases import Allowance
from faircall.report.html.views import axis_place, comparison_tab, grid_tab, run_tab

if TYPE_CHECKING:
    from faircall.evaluation.comparison import Comparison


def write_runs(file: TextIO, runs: Sequence[Run], by: Sequence[str] = ()) -> None:
    """The page of a run, or of a grid with a tab for each run."""
    tabs = [grid_tab(runs)] if len(runs) > 1 else []
    one_definition = len({run.header.name for run in runs}) == 1
    one_model = len({run.model for run in runs}) == 1
    for number, run in enumerate(runs, 1):
        parts = [run.header.name] * (one_model or not one_definition)
        label = " · ".join(parts + [run.model] * (not one_model))
        tabs.append(run_tab(run, f"{number}. {label}", by, Allowance(shared_by=len(runs))))
    _write(file, ", ".join(dict.fromkeys(run.header.name for run in runs)), tabs)


def write_comparison(
    file: TextIO,
    comparison: "Comparison",
    search: dict[str, Any] | None = None,
    by: Sequence[str] = (),
) -> None:
    """The page of a comparison, with the progress of the `search` that led to it, if any."""
    tabs = [
        comparison_tab(comparison, search, Allowance(shared_by=3)),
        run_tab(comparison.before, "Before", by, Allowance(shared_by=3)),
        run_tab(comparison.after, "After", by, Allowance(shared_by=3)),
    ]
    _write(file, f"{comparison.after.header.name}, before and after", tabs)


def _write(file: TextIO, name: str, tabs: list[dict[str, Any]]) -> None:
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
    file.writelines(
        page.generate(
            name=name,
            tabs=tabs,
            policy=policy,
            style=Markup(style),
            scripts=[Markup(script) for script in scripts],
        )
    )


def _asset(name: str) -> str:
    return files("faircall.report.html").joinpath(name).read_text(encoding="utf-8")


def _source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _embedded(value: Any) -> Markup:
    """JSON that cannot end the element that holds it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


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
    environment.globals.update(words=words, shown=shown, signed=signed, place=axis_place)
    environment.filters.update(embedded=_embedded, number="{:,}".format)
    return environment
