"""The store holds users' text, so keep it from other accounts and from git."""

from contextlib import suppress
from pathlib import Path


def make_private(database: Path) -> None:
    """Call this before the first write: SQLite gives its side files the mode of the main one."""
    folder, patterns = database.parent, [f"{database.name}*", "batches/"]
    own = {file for pattern in patterns for file in folder.glob(pattern)}
    for file in own:
        # A side file may have just gone, and another user's store is theirs to set.
        with suppress(FileNotFoundError, PermissionError):
            file.chmod(file.stat().st_mode & 0o700)
    ignore = folder / ".gitignore"
    lines = ignore.read_bytes().decode(errors="replace").splitlines() if ignore.exists() else []
    is_shared = set(folder.iterdir()) - own - {ignore}
    wanted = [f"/{pattern}" for pattern in patterns] if is_shared or lines else ["*"]
    if "*" not in lines and (missing := [line for line in wanted if line not in lines]):
        with ignore.open("a", encoding="utf-8") as opened:
            opened.write("\n" * bool(lines) + "\n".join(missing) + "\n")
