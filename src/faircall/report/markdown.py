"""Runs and comparisons as Markdown, short enough for a pull-request comment.

Users' text is always set as code, in which no tag, link, image or mention takes effect.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from faircall.core.errors import excerpt
from faircall.evaluation.comparison import Comparison
from faircall.evaluation.run import Run
from faircall.report import findings, tables
from faircall.report.cascade import cascade_lines
from faircall.report.comparison import changes, differences, notes, paired_line, search_line
from faircall.report.table import Cell, Table, as_cell
from faircall.report.words import inert, with_interval

LONGEST = 65_000
"""Characters. GitHub refuses a comment of more than 65,536."""

_MOST_CASES = 10
_MOST_ROWS = 30
_LONGEST_DIFF = 8_000
_CUT = "The rest is too long for a comment. Write an `.html` report to see it all."


def runs_markdown(runs: Sequence[Run], by: Sequence[str] = ()) -> str:
    if len(runs) == 1:
        return _document(_run(runs[0], by))
    groups = findings.grid_groups(runs).items()
    grids = (_table(tables.grid(members, names, results=True)) for names, members in groups)
    each = (_folded(f"Run {n} in detail", *_run(run, by)) for n, run in enumerate(runs, 1))
    return _document([f"### {len(runs)} runs", *grids, *each])


def comparison_markdown(comparison: Comparison, search: dict[str, Any] | None = None) -> str:
    return _document(_comparison(comparison, search))


def _document(blocks: Iterable[str]) -> str:
    text = ""
    for block in filter(None, blocks):
        if len(text) + len(block) + len(_CUT) + 3 > LONGEST:
            return f"{text}{_CUT}\n"
        text += f"{block}\n\n"
    return text[:-1]


def _run(run: Run, by: Sequence[str]) -> Iterator[str]:
    yield f"### {_name(run)}"
    standing = findings.standing(run)
    yield (
        f"**{standing.text}.** " * (standing.tone != "plain")
        + f"{findings.size_line(run)}: {findings.outcome_line(run)}. Run `{run.id}`."
    )
    if errors := findings.error_lines(run):
        yield from (findings.missing_line(run), _listed(errors))
    yield from map(_table, (tables.metrics(run), tables.requirements(run)))
    yield "\n".join(f"- {_cell(line)}" for line in cascade_lines(run))
    yield _table(tables.labels(run, _MOST_ROWS))
    for field in by:
        yield _table(tables.slices(run, field, run.slices(field), findings.headline_names(run)))
    yield from (_table(tables.mistakes(run, _MOST_CASES)), _listed(run.notes))
    if run.count > run.error_count:
        yield _cell(findings.usage_line(run))


def _comparison(comparison: Comparison, search: dict[str, Any] | None) -> Iterator[str]:
    before, after = comparison.before, comparison.after
    yield f"### {' → '.join(dict.fromkeys(map(_name, (before, after))))}"
    # The sentence names a metric, which may hold a user's label.
    yield _code(comparison.sentence) if "." in comparison.metric else comparison.sentence
    if search:
        yield search_line(search)
    yield f"**{paired_line(comparison)}** Runs `{before.id}` and `{after.id}`."
    yield from (_table(differences(comparison)), _listed(notes(comparison)))
    if diff := inert(comparison.prompt_diff):
        cut = diff if len(diff) <= _LONGEST_DIFF else diff[:_LONGEST_DIFF] + "\n…"
        fence = "``" + _ticks(cut)
        yield _folded("Prompt diff", f"{fence}diff\n{cut}\n{fence}")
    yield from map(_table, changes(comparison, _MOST_ROWS))


def _table(table: Table | None) -> str:
    if table is None:
        return ""
    rule = ["---:" if index in table.numbers else "---" for index in range(len(table.columns))]
    rows = (table.columns, rule, *table.rows)
    cells = ([_cell(cell).replace("|", r"\|") for cell in row] for row in rows)
    blocks = ["\n".join(f"| {' | '.join(row)} |" for row in cells), table.footnote]
    # A summary is read as HTML, so a heading with users' text cannot be one.
    if table.heading and not as_cell(table.heading).user:
        return _folded(_cell(table.heading), *blocks)
    return "\n\n".join(filter(None, [_cell(table.heading), *blocks]))


def _cell(value: str | Cell) -> str:
    cell = as_cell(value)
    text = cell.text or (with_interval(cell.metric) if cell.metric else "")
    # GitHub reads the text between two dollar signs as mathematics.
    line = " ".join(filter(None, (text.replace("$", r"\$"), _code(cell.user))))
    if line and cell.tone in ("strong", "bad"):
        line = f"**{line}**"
    return f"{line}<br>{_code(cell.note)}" if cell.note else line


def _name(run: Run) -> str:
    return f"{_code(run.header.name)} on {_code(run.model)}"


def _ticks(text: str) -> str:
    """A run of backticks longer than any in `text`."""
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    line = inert(excerpt(text, 400))
    ticks, pad = _ticks(line), " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}" if line else ""


def _listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_code(line)}" for line in lines)


def _folded(heading: str, *blocks: str) -> str:
    parts = [f"<details><summary>{heading}</summary>", *filter(None, blocks), "</details>"]
    return "\n\n".join(parts)
