"""faircall mine"""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import msgspec

from faircall.cli import options as o
from faircall.cli.output import print_json, progress, say
from faircall.cli.parameters import Argument, Option
from faircall.core.errors import excerpt
from faircall.mine import Mined, mine
from faircall.report.console import open_console, print_tables, styled
from faircall.report.table import Table
from faircall.report.words import counted, money
from faircall.store.store import Store

_OUT = "The case file to write or add to: .jsonl, .json, or .csv in the web-search tool's form."
_TOOL = "The tool to label for: NAME, NAME=DESCRIPTION or a definition file. Default: web_search."
_MASK = "Mask email addresses, phone and card numbers, in the case file and for the ranker."


def command(
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="Log files, or folders of them.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help=_OUT)],
    model: o.Model = None,
    no_rank: Annotated[bool, Option("--no-rank", help="Leave the cases unlabelled.")] = False,
    tool: Annotated[str | None, Option(metavar="NAME", help=_TOOL)] = None,
    ranker: Annotated[str | None, Option(metavar="DEF", help="Your own ranker.")] = None,
    criterion: Annotated[
        list[str] | None, Option(metavar="DEF", help="Also score this, into further columns.")
    ] = None,
    mask: Annotated[bool, Option("--mask/--no-mask", help=_MASK)] = True,
    max_context: Annotated[
        int, Option(min=0, metavar="N", help="The most earlier messages that a case keeps.")
    ] = 40,
    where: o.Where = None,
    since: o.Since = None,
    until: o.Until = None,
    concurrency: o.Concurrency = None,
    no_cache: o.NoCache = False,
    max_cost: o.MaxCost = None,
    batch: o.Batch = False,
    ray: o.Ray = None,
    show: Annotated[int, Option(min=0, metavar="N", help="How many of each finding to list.")] = 10,
    as_json: o.Json = False,
) -> None:
    with nullcontext() if no_rank and not criterion else Store() as store:
        try:
            mined = mine(
                logs,
                out,
                model=model,
                rank=not no_rank,
                tool=tool,
                ranker=ranker,
                criteria=criterion or (),
                mask=mask,
                max_context=max_context,
                where=where or (),
                since=since,
                until=until,
                concurrency=concurrency,
                max_cost=max_cost,
                store=store,
                cache=not no_cache,
                batch=batch,
                ray=ray,
                announce=say,
                progress=progress,
            )
        except KeyboardInterrupt:
            say(f"Interrupted, with {out} as it was. The same command reuses the replies so far.")
            raise SystemExit(130) from None
    for each in mined.unreadable[:show]:
        say(f"Warning: {each.place}: {each.message}.")
    if mined.unreadable_count > show:
        say(f"Warning: {mined.unreadable_count - show:,} more records could not be read.")
    for note in mined.notes:
        say(note)
    if as_json:
        print_json(msgspec.to_builtins(mined))
    else:
        _print(mined, show)
    raise SystemExit(3 if mined.errors else 0)


def _print(mined: Mined, show: int) -> None:
    def some(counts: dict[str, int]) -> str:
        found = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        return f" ({found})" if found else ""

    records = {"unreadable": mined.unreadable_count, "without a turn": mined.without_turn_count}
    turns = {"dropped as duplicates": mined.duplicate_count, "filtered out": mined.filtered_count}
    turns["with context cut by --max-context"] = mined.shortened_count
    turns["with personal details masked"] = mined.masked_count
    cases = {"new": mined.new_count, "unlabelled": mined.count - mined.labelled_count}
    cases["labelled by a model"] = mined.labelled_count - mined.person_count
    cases["labelled by people"] = mined.person_count
    lines = [
        f"Read {counted(mined.record_count, 'record')}{some(records)}.",
        f"Found {counted(mined.turn_count, 'user turn')}{some(turns)}.",
        f"{mined.out} has {counted(mined.count, 'case')}{some(cases)}.",
    ]
    if mined.model:
        spent = f"{counted(mined.calls, 'call')}, cost {money(mined.cost)}"
        lines.append(f"Ranked for {mined.tool} by {mined.model}: {spent}.")
    console = open_console()
    console.print(styled("\n".join(lines)), soft_wrap=True)
    for heading, found in (
        (f"Likely misses, where production did not call {mined.tool}", mined.misses),
        ("Likely needless calls", mined.needless_calls),
    ):
        rows = [
            (
                f.id,
                "" if f.score is None else f"{f.score:g}",
                excerpt(f.input),
                excerpt(f.reason or ""),
            )
            for f in found[:show]
        ]
        if found or mined.model:
            columns = ("Case", "Score", "Turn", "Why")
            print_tables(console, Table(f"{heading}: {len(found):,}", columns, rows, numbers=[1]))
    if mined.errors:
        failed = [(e.id, e.definition, e.kind, excerpt(e.message)) for e in mined.errors[:show]]
        heading = f"No verdict: {len(mined.errors):,}. The same command tries these again."
        print_tables(console, Table(heading, ("Case", "Definition", "Kind", "Error"), failed))
