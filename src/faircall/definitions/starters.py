"""The definitions that come with faircall."""

import difflib
import os
from pathlib import Path

from faircall.core.errors import InputError, listing
from faircall.files.writing import check_new, replacing

FOLDER = Path(__file__).parent.parent / "starters"
PARTS = FOLDER / "parts"
"""Definitions that other definitions and commands use, and that users may copy and replace."""


def starter_names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.yaml"))


def _builtin(name: str) -> Path | None:
    return next(
        (f for f in (*FOLDER.glob("*.yaml"), *PARTS.glob("*.yaml")) if f.stem == name), None
    )


def find_definition(reference: str | Path, folder: Path = Path()) -> Path:
    """A path, or else a starter's name. A user's own copy of a starter outranks the starter."""
    for path in (folder / reference, folder / f"{reference}.yaml", folder / f"{reference}.yml"):
        if os.path.isfile(path):  # Path.is_file raises on a very long name.
            return path
    if path_of_starter := _builtin(str(reference)):
        return path_of_starter
    raise _unknown(f'"{reference}" is neither a file nor a starter.', str(reference))


def _unknown(problem: str, name: str) -> InputError:
    if close := difflib.get_close_matches(name, starter_names(), n=1):
        return InputError(f"{problem} Did you mean {close[0]}?")
    return InputError(f"{problem} The starters are {listing(starter_names(), 'and')}.")


def copy_starter(name: str, folder: Path) -> list[Path]:
    """Copy a starter and its cases into `folder`, overwriting nothing."""
    if (source := _builtin(name)) is None:
        raise _unknown(f'"{name}" is not a starter.', name)
    files = [file for file in (source, source.with_suffix(".jsonl")) if file.exists()]
    for file in files:
        check_new(folder / file.name, "Name another folder.")
    for file in files:
        with replacing(folder / file.name) as copy:
            copy.buffer.write(file.read_bytes())
    return [folder / file.name for file in files]
