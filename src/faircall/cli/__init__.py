"""The command line. Each verb has a file, and imports what is heavy only when it runs."""

import gc
import sys
from importlib import import_module

import typer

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


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"faircall {version('faircall')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version."),
) -> None:
    """Define a language model's decision once; measure it, improve it and run it in production.

    Start with: faircall eval web-search

    Exit status: 0 done; 1 a requirement failed; 2 bad usage or input; 3 some cases got no verdict.
    """


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        # Most of what a run allocates lives briefly and holds no cycles.
        gc.set_threshold(50_000, 20, 100)
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for verb in [verb for verb in arguments[:1] if verb in VERBS] or VERBS:
        app.command(verb)(import_module(f"faircall.cli.{VERBS[verb]}").command)
    try:
        app(arguments, prog_name="faircall")
    except FaircallError as error:
        from faircall.cli.output import say

        say(f"Error: {error}")
        sys.exit(3 if isinstance(error, DecisionError) else 2)
