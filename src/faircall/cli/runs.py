"""faircall runs"""

from datetime import datetime
from typing import Annotated

from faircall.cli.options import Json
from faircall.cli.output import print_json, say
from faircall.cli.parameters import Option
from faircall.report.console import open_console, print_table
from faircall.report.table import Table
from faircall.report.words import counted, figure, money
from faircall.store.store import Store, default_folder


def command(
    limit: Annotated[int, Option("--limit", "-n", min=1, max=10**6, help="How many to list.")] = 20,
    delete: Annotated[
        list[str] | None, Option(metavar="RUN", help="Delete this run. Can be repeated.")
    ] = None,
    keep: Annotated[
        int | None, Option(metavar="N", min=0, help="Delete all but the newest N runs.")
    ] = None,
    as_json: Json = False,
) -> None:
    headers = []
    if delete or default_folder().exists():
        with Store() as store:
            if delete or keep is not None:
                doomed = {store.find(reference)[1].id for reference in delete or ()}
                doomed.update(h.id for h in ([] if keep is None else store.headers()[keep:]))
                store.delete(doomed)
                say(f"Deleted {counted(len(doomed), 'run')}.")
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
        say("There are no runs. Make one with: faircall eval web-search")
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
