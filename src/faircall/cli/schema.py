"""faircall schema"""

from typing import Annotated

from faircall.cli.output import print_json
from faircall.cli.parameters import Option
from faircall.definitions.json_schema import definition_schema


def command(
    as_json: Annotated[bool, Option("--json", help="Changes nothing: a schema is JSON.")] = True,
) -> None:
    print_json(definition_schema())
