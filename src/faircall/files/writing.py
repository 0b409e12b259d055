"""Write files whole or not at all, and never in place of something that the user made.

The `check_` functions raise InputError. Call one before the work starts, so that none is wasted.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TextIO

from faircall.core.errors import InputError

_START = 2**21


def check_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a file that could not be written, or that is one of `inputs`."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name a file.")
    if blocking := next(filter(os.path.isfile, path.parents), None):
        raise InputError(f"{path} cannot be written: {blocking} is a file, not a folder.")
    folder = next(filter(os.path.isdir, Path(os.path.realpath(path)).parents))
    if not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written: {folder} is read-only. Name another folder.")
    if not os.path.exists(path):
        return
    if any(other and os.path.exists(other) and path.samefile(other) for other in inputs):
        raise InputError(
            f"{path} is an input of this command, and would be lost. Name another file."
        )
    # Renaming would replace a read-only file or a named pipe without complaint.
    if not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only, or not a plain file. Name another file.")


def check_new(path: Path, remedy: str) -> None:
    """Refuse a file that could not be written, or that exists."""
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. {remedy}")
    check_writable(path)


def check_generated(path: Path, signature: str, kind: str) -> None:
    """Refuse to replace anything but an empty file or an earlier `kind`, which is recognised by
    the regular expression `signature` at its start."""
    check_writable(path)
    try:
        with path.open("rb") as file:
            start = file.read(_START)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    if start.strip() and not re.match(signature.encode(), start):
        raise InputError(
            f"{path} is not {kind}, and would be lost. Name another file, or delete that one."
        )


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[TextIO]:
    """Write UTF-8 text that takes the place of `path` only once it is whole and on disk.

    A file that is replaced keeps its mode. A new one is the owner's alone if `private`.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".faircall-{secrets.token_hex(8)}.partial")
    # The draft is never open to more people than the file will be.
    opener = partial(os.open, mode=0o600 if private or os.path.exists(target) else 0o666)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "x", encoding="utf-8", newline="", opener=opener) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
