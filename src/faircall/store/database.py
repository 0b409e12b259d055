"""One SQLite file that threads and processes share."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from faircall.core.errors import StoreError
from faircall.store.schema import migrate

_PATIENCE = 60.0
_LARGEST_BATCH = 256


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._pending: list[tuple[str, Sequence[Any]]] = []
        self._failure: StoreError | None = None
        with self._guarded():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
            )
            self._use_write_ahead_log()
            migrate(self._connection)

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for this lock by itself, and two new processes race for it.
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        self._connection.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"The store {self.path} cannot be used: {error}. Free some disk space, or set "
                "FAIRCALL_HOME to another folder. What was stored before is kept."
            ) from None

    def query(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement now. It does not see writes that are still queued."""
        with self._guarded():
            return self._connection.execute(sql, values).fetchall()

    def write(self, sql: str, *values: Any) -> None:
        """Queue a write. All that one turn of the event loop queues is committed together."""
        with self._lock:
            self._pending.append((sql, values))
            waiting = len(self._pending)
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        if loop is None or self._failure or waiting >= _LARGEST_BATCH:
            self.flush()
        elif waiting == 1:
            loop.call_soon(self._flush_in_loop)

    def _flush_in_loop(self) -> None:
        try:
            self.flush()
        except StoreError as error:
            self._failure = error  # The next write tries again, and raises to its caller.

    def flush(self) -> None:
        with self._guarded():
            if self._pending:
                self._connection.execute("BEGIN IMMEDIATE")
                with self._connection:
                    for sql, values in self._pending:
                        self._connection.execute(sql, values)
                self._pending.clear()
            self._failure = None

    def close(self) -> None:
        self.flush()
        with self._guarded():
            self._connection.close()
