"""faircall import"""

from pathlib import Path
from typing import Annotated

from faircall.cli import options as o
from faircall.cli.output import print_json, say
from faircall.cli.parameters import Argument, Option
from faircall.core.errors import InputError
from faircall.definitions.importing import import_prompts
from faircall.report.words import inert

_FILE = "A Likert template, the web-search tool's prompts CSV, or GOV.UK Chat's prompt YAML."
_SCHEMA = "A Likert template's function schema, as JSON or Python."
_FENCE = "Send a Likert judge's inputs in fences that they cannot close, not inside its template."


def command(
    file: Annotated[Path, Argument(metavar="FILE", help=_FILE)],
    second: Annotated[Path | None, Argument(metavar="[SCHEMA]", help=_SCHEMA)] = None,
    schema: Annotated[Path | None, Option(metavar="FILE", help="The same as SCHEMA.")] = None,
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where to write.")] = Path(),
    model: o.Model = None,
    fence: Annotated[bool, Option("--fence", help=_FENCE)] = False,
    as_json: o.Json = False,
) -> None:
    """Overwrites nothing."""
    if schema and second and schema != second:
        raise InputError("SCHEMA and --schema name two files. Keep one.")
    imported = import_prompts(file, schema or second, out=out, model=model, fence=fence)
    files = [str(path) for path in imported.files]
    if as_json:
        print_json({"files": files, "notes": imported.notes})
        return
    print(inert("\n".join(files)))
    for note in imported.notes:
        say(note)
