"""Write files whole or not at all, and never in place of something that the user made."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from faircall.core.errors import InputError


def check_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, a file that could not be written or is one of `inputs`."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name a file.")
    if blocking := next(filter(os.path.isfile, path.parents), None):
        raise InputError(f"{path} cannot be written: {blocking} is a file, not a folder.")
    if os.path.exists(path) and any(
        other and os.path.exists(other) and path.samefile(other) for other in inputs
    ):
        raise InputError(
            f"{path} is an input of this command, and would be lost. Name another file."
        )


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Write a file that takes the place of `path` only once it is whole and on disk."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding=encoding, newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        if partial.exists():
            partial.unlink()
