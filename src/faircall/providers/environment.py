"""Settings from the environment or a `.env` file. The process's environment is never changed."""

import os
from functools import lru_cache
from pathlib import Path

from faircall.core.errors import InputError


def setting(name: str) -> str | None:
    """A variable's value, from the environment or else the nearest `.env` at or above here."""
    if value := os.environ.get(name, "").strip():
        return value
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (file := folder / ".env").is_file():
            return _read(file, file.stat().st_mtime_ns).get(name) or None
    return None


@lru_cache(maxsize=4)
def _read(file: Path, version: int) -> dict[str, str | None]:
    from dotenv import dotenv_values

    try:
        return dotenv_values(file, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None


def cache_folder() -> Path:
    """Where converted and fitted models are kept."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "faircall"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
