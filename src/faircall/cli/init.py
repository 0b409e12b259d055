"""faircall init"""

import shlex
from pathlib import Path
from typing import Annotated

from faircall.cli.options import Json
from faircall.cli.output import print_json, say
from faircall.cli.parameters import Argument
from faircall.definitions.starters import copy_starter, starter_names


def command(
    starter: Annotated[str | None, Argument(help="Leave it out to list the starters.")] = None,
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
    as_json: Json = False,
) -> None:
    files = [] if starter is None else copy_starter(starter, folder)
    lines = [str(file) for file in files] or starter_names()
    if as_json:
        print_json({"files" if files else "starters": lines})
    else:
        print("\n".join(lines))
    if len(files) > 1:
        say(f"Edit them, then run: faircall eval {shlex.quote(lines[0])}")
