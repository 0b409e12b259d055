"""faircall schema"""

from typing import Annotated

from faircall.cli.parameters import Option


def command(
    as_json: Annotated[bool, Option("--json", help="Changes nothing: a schema is JSON.")] = True,
) -> None:
    """Print the JSON Schema of definition files, for completion in editors."""
    from faircall.cli.output import print_json
    from faircall.definitions.json_schema import definition_schema

    print_json(definition_schema())
