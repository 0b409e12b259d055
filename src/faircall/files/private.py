"""Keep files that hold users' text from other accounts and from git."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def make_private(folder: Path, patterns: Sequence[str]) -> None:
    """Make the files that match `patterns` their owner's alone, and have git ignore them.

    A folder that holds nothing else is ignored whole.
    """
    own = {file for pattern in patterns for file in folder.glob(pattern)}
    for file in own:
        # A file may have just gone, and another user's is theirs to set.
        with suppress(FileNotFoundError, PermissionError):
            file.chmod(file.stat().st_mode & 0o700)
    ignore = folder / ".gitignore"
    lines = ignore.read_bytes().decode(errors="replace").splitlines() if ignore.exists() else []
    is_shared = set(folder.iterdir()) - own - {ignore}
    wanted = [f"/{pattern}" for pattern in patterns] if is_shared or lines else ["*"]
    if "*" not in lines and (missing := [line for line in wanted if line not in lines]):
        with ignore.open("a", encoding="utf-8") as opened:
            opened.write("\n" * bool(lines) + "\n".join(missing) + "\n")
