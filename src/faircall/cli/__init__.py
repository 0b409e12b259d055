"""The command line. Each verb has a file, and imports what is heavy only when it runs."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from faircall.cli.parameters import as_command
from faircall.core.errors import DecisionError, FaircallError

# Each verb's module has a function `command`.
VERBS = {
    "init": "init",
    "prompt": "prompt",
    "decide": "decide",
    "eval": "evaluate",
    "compare": "compare",
    "rescore": "rescore",
    "improve": "improve",
    "mine": "mine",
    "import": "importing",
    "learn": "learn",
    "runs": "runs",
    "report": "report",
    "review": "review",
    "serve": "serve",
    "schema": "schema",
}


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            return None
        return as_command(cmd_name, import_module(f"faircall.cli.{VERBS[cmd_name]}").command)


@click.group(
    cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="faircall", message="faircall %(version)s")
def _app() -> None:
    """Define a language model's decision once; measure it, improve it and run it in production.

    Start with: faircall eval web-search

    Exit status: 0 done; 1 a requirement failed; 2 bad usage or input; 3 some cases got no verdict.
    """


def _tune_process() -> None:
    # Most of what a run allocates holds no cycles, and none of it needs collecting on the way out.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    # The matrices are small: starting a pool of threads costs more than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        _tune_process()
    try:
        sys.exit(_app(arguments, prog_name="faircall", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except FaircallError as error:
        from faircall.cli.output import say

        say(f"Error: {error}")
        sys.exit(3 if isinstance(error, DecisionError) else 2)
