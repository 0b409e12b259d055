"""One SQLite file that threads and processes share."""

import asyncio
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from faircall.core.errors import StoreError
from faircall.files.private import make_private
from faircall.store.schema import is_current, migrate

_PATIENCE = 60.0
_LARGEST_BATCH = 512

Statement = tuple[str, Sequence[Any]]

# Metadata given from Python may hold anything.
_encoder = msgspec.json.Encoder(enc_hook=str)


def to_json(value: object) -> str:
    return _encoder.encode(value).decode()


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._pending: list[Statement] = []
        self._failure: StoreError | None = None
        with self.guarded():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
            )
            # A run reads its trials for as long as it lives, so nobody may be left to close this.
            weakref.finalize(self, self._connection.close).atexit = False
            try:
                if outdated := not is_current(self._connection):
                    # Before the first write: SQLite gives its side files the mode of the main one.
                    make_private(path.parent, [f"{path.name}*", "batches/"])
                self._use_write_ahead_log()
                if outdated:
                    migrate(self._connection)
            except BaseException:
                self._connection.close()
                raise

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for this lock by itself, and two new processes race for it.
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                break
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        self._connection.execute("PRAGMA synchronous = NORMAL")
        # A checkpoint waits for the disk, and the default asks for one every few hundred trials.
        self._connection.execute("PRAGMA wal_autocheckpoint = 8000")
        self._connection.execute("PRAGMA cache_size = -16000")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"The store {self.path} cannot be used: {error}. {_remedy(str(error))}, or set "
                "FAIRCALL_HOME to another folder. What was stored before is kept."
            ) from None

    def query(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement now. It does not see writes that are still queued."""
        with self.guarded():
            return self._connection.execute(sql, values).fetchall()

    def write(self, *statements: Statement) -> None:
        """Queue writes. All that one turn of the event loop queues is committed together."""
        with self._lock:
            self._pending += statements
            waiting = len(self._pending)
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None
        if loop is None or self._failure or waiting >= _LARGEST_BATCH:
            self.flush()
        elif waiting == len(statements):
            loop.call_soon(self._flush_in_loop)

    def commit(self, statements: Iterable[Statement]) -> None:
        """Write all of these or none, so that not even a power cut undoes them."""
        with self.guarded():
            self.flush()
            self._connection.execute("PRAGMA synchronous = FULL")
            try:
                self._transact(statements)
            finally:
                self._connection.execute("PRAGMA synchronous = NORMAL")

    def _transact(self, statements: Iterable[Statement]) -> None:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            for sql, values in statements:
                self._connection.execute(sql, values)

    def _flush_in_loop(self) -> None:
        try:
            self.flush()
        except StoreError as error:
            self._failure = error  # The next write tries again, and raises to its caller.

    def flush(self) -> None:
        with self.guarded():
            if self._pending:
                self._transact(self._pending)
                self._pending.clear()
            self._failure = None

    def close(self) -> None:
        with self.guarded():
            try:
                self.flush()
            finally:
                self._pending.clear()
                self._connection.close()


def _remedy(cause: str) -> str:
    for words, remedy in (
        (("locked",), "Close the program that holds it"),
        (("not a database", "malformed"), "Move the damaged file away"),
        (("full", "I/O", "space", "quota", "too large"), "Free some disk space"),
    ):
        if any(word in cause for word in words):
            return remedy
    return "Check that its folder can be written to"
