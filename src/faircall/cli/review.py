"""faircall review"""

import asyncio
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

from faircall.cli import options as o
from faircall.cli.output import say
from faircall.cli.parameters import Option
from faircall.core.errors import listing
from faircall.report.words import counted
from faircall.review.server import serving
from faircall.review.session import Session

_RUN = "Show the verdicts of this run. Default: the definition's latest."


def command(
    definition: o.Def,
    cases: o.CasesFile = None,
    column: o.Columns = None,
    run: Annotated[str | None, Option("--run", metavar="RUN", help=_RUN)] = None,
    port: Annotated[
        int,
        Option(min=0, max=65535, metavar="N", help="Default: any free one."),
    ] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the page's address.")] = False,
) -> None:
    """Each change is saved at once."""
    session = Session(o.decision_from(definition), cases, o.pairs("--column", column), run)
    files = listing(session.paths, "and")

    async def serve() -> None:
        async with serving(session, port) as address:
            say(f"Reviewing {counted(len(session.queue), 'case')} in {files}.")
            say(session.verdicts.origin)
            print(address, flush=True)
            say("Press Ctrl-C to stop.")
            if not no_open:
                # A browser that runs in the terminal does not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
    say(f"Saved {counted(session.saved, 'change')} to {files}.")
