"""faircall runs"""

from datetime import datetime
from typing import Annotated

from faircall.cli.options import Json
from faircall.cli.output import print_json, say
from faircall.cli.parameters import Option
from faircall.report.console import open_console, print_table
from faircall.report.table import Table
from faircall.report.words import figure, money
from faircall.store.store import Store, default_folder


def command(
    limit: Annotated[int, Option("--limit", "-n", min=1, max=10**6, help="How many to list.")] = 20,
    as_json: Json = False,
) -> None:
    headers = []
    if default_folder().exists():
        with Store() as store:
            headers = store.headers(limit)
    if as_json:
        shown = ("model", "started", "finished", "stopped", "calls", "cost", "headline")
        print_json(
            [
                {"run": h.id, "definition": h.name, "count": h.planned}
                | {name: getattr(h, name) for name in shown}
                for h in headers
            ]
        )
        return
    if not headers:
        say("No runs yet. Make one with: faircall eval web-search")
        return
    rows = []
    for header in headers:
        figures = {name: value for name, value in header.headline.items() if name != "errors"}
        first = [f"{name} {figure(value)}" for name, value in figures.items()][:1]
        errors = header.headline.get("errors")
        state = [f"{errors:.0f} errors"] if errors else []
        when = datetime.fromisoformat(header.started).astimezone().strftime("%Y-%m-%d %H:%M")
        outcome = ", ".join(first + state) if header.finished else "unfinished"
        cost = money(header.cost) if header.seconds else ""
        rows.append(
            [header.id, when, header.name, header.model, f"{header.planned:,}", outcome, cost]
        )
    columns = ["Run", "Started", "Definition", "Model", "Cases", "Result", "Spent"]
    print_table(open_console(), Table("", columns, rows, numbers=[4, 6]))
