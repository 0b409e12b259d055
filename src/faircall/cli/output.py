"""Results go to stdout; progress and messages go to stderr."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from faircall.report.words import inert


def say(message: str) -> None:
    print(inert(message), file=sys.stderr, flush=True)


def print_json(value: Any, *, indent: int = 2) -> None:
    from faircall.report.summary import json_text

    print(json_text(value, indent=indent))


def preload(*modules: str, after: float) -> None:
    """Import what will be needed later, while the first replies are still awaited."""

    def load() -> None:
        for module in modules:
            with suppress(ImportError):
                import_module(module)

    timer = threading.Timer(after, load)
    timer.daemon = True
    timer.start()


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[..., None]]:
    """Gives a function to call for each step: a bar on a terminal, else a line now and then."""
    if not sys.stderr.isatty():
        done, shown = 0, time.monotonic()

        def count(*_: object) -> None:
            nonlocal done, shown
            done += 1
            if time.monotonic() - shown > 15:
                shown = time.monotonic()
                say(f"{label}: {done:,} of {total:,}")

        yield count
        return

    from rich import progress as bars

    from faircall.report.console import open_console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=open_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(inert(label), total=total)
        yield lambda *_: bar.advance(task)
