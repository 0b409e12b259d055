"""Settings from the environment or a `.env` file. The process's environment is never changed."""

import logging
import os
import sys
from functools import cache, lru_cache
from pathlib import Path

from faircall.core.errors import InputError


def setting(name: str) -> str | None:
    """A variable's value, from the environment or else from the user's own nearest `.env`."""
    if value := os.environ.get(name, "").strip():
        return value
    for file in (folder / ".env" for folder in _project_folders()):
        if os.path.isfile(file):
            if _is_own(file):
                return _read(file, file.stat().st_mtime_ns).get(name) or None
            _warn_once(file)
    return None


def _project_folders() -> list[Path]:
    """The working folder and, in a Git repository, those above it as far as the root."""
    folders = [here := Path.cwd(), *here.parents]
    root = next((at for at, each in enumerate(folders) if os.path.exists(each / ".git")), 0)
    return folders[: root + 1]


def _is_own(file: Path) -> bool:
    """Whoever can write a `.env`, or the link to one, chooses where keys and text are sent."""
    return sys.platform == "win32" or {file.stat().st_uid, file.lstat().st_uid} == {os.geteuid()}


@cache
def _warn_once(file: Path) -> None:
    logging.getLogger("faircall").warning("%s belongs to another user, so it is not read.", file)


@lru_cache(maxsize=4)
def _read(file: Path, version: int) -> dict[str, str | None]:
    from dotenv import dotenv_values

    try:
        return dotenv_values(file, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None


def thread_count() -> int | None:
    """How many threads a model in this process may use, if `FAIRCALL_THREADS` says."""
    given = os.environ.get("FAIRCALL_THREADS", "").strip()
    if given and not (given.isdecimal() and int(given)):
        raise InputError(f'FAIRCALL_THREADS is "{given}". Give a whole number from 1 up.')
    return int(given) if given else None


def cache_folder() -> Path:
    """Where converted and fitted models are kept."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "faircall"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
