"""The command line. Each verb has a module, which is imported only when that verb is used."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Any, TextIO

import click

from faircall.cli.parameters import as_command
from faircall.core.errors import DecisionError, FaircallError

# Each verb's module has a function `command`, whose docstring continues the summary given here.
VERBS = {
    "init": "Copy a starter with its cases.",
    "prompt": "Print the prompts, or the exact request.",
    "decide": "Give verdicts for one text, named inputs, stdin or a file of cases.",
    "eval": "Measure definitions on labelled cases.",
    "compare": "Pair two runs by case, and say whether the second is better.",
    "rescore": "Score a stored run against corrected labels.",
    "improve": "Search for a better definition, and test it on held-out cases.",
    "mine": "Turn chat logs into labelled cases, and list the calls that production missed.",
    "import": "Turn another tool's prompt file into definitions.",
    "learn": "Fit the learned classifier and save it.",
    "runs": "List stored runs, newest first, or delete some.",
    "report": "Write a report of stored runs: by default, one HTML page that works offline.",
    "review": "Label and correct cases by keyboard, in a local page.",
    "serve": "Serve guards over HTTP, and optionally a guarded OpenAI-compatible proxy.",
    "schema": "Print the JSON Schema of definition files, for completion in editors.",
}
_MODULES = {"eval": "evaluate", "import": "importing"}


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            return None
        module = import_module(f"faircall.cli.{_MODULES.get(cmd_name, cmd_name)}")
        return as_command(cmd_name, VERBS[cmd_name], module.command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(VERBS.items()))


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
    sys.stdout, sys.stderr = _output(sys.stdout), _output(sys.stderr)


class _Pipe(io.FileIO):
    """Discards output once its reader has gone, as `head` does after its lines. The command then
    still writes its files, and exits with its own status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _output(stream: TextIO) -> TextIO:
    """`stream` in UTF-8."""
    assert isinstance(stream, io.TextIOWrapper)
    if not stream.isatty():
        pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
        stream = io.TextIOWrapper(
            pipe, line_buffering=stream.line_buffering or stream.write_through
        )
    stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    return stream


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
