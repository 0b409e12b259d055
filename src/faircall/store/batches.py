"""What one job has sent to a batch API and got back, so that a restart sends nothing twice."""

import asyncio
import shutil
import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing
from itertools import chain
from typing import NamedTuple

import msgspec

from faircall.store.store import Store


class OpenBatch(msgspec.Struct, kw_only=True):
    """A batch whose results are not yet in the store. It is recorded before it is sent."""

    name: str
    job: str
    model: str
    """The identity of the model."""
    path: str
    count: int
    ceiling: float
    created: float
    id: str | None = None
    """The provider's id, once it has confirmed the batch."""


class Sent(NamedTuple):
    """A request. It has no status while its batch is open."""

    attempts: int
    status: int | None
    body: bytes


class BatchState:
    def __init__(self, store: Store, job: str) -> None:
        self.job = job
        self.folder = store.database.path.parent / "batches" / job
        """For files that are still to be sent."""
        self._database = store.database

    @asynccontextmanager
    async def locked(self, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Keep the job to one run at a time. The lock ends with its process, however that ends."""
        with self._database.guarded():
            self.folder.parent.mkdir(0o700, exist_ok=True)
            lock = sqlite3.connect(self.folder.with_suffix(".lock"), timeout=0)
        with closing(lock):
            if not self._take(lock):
                on_wait()
                while not self._take(lock):
                    await asyncio.sleep(0.2)
            with self._database.guarded():
                self.folder.mkdir(0o700, exist_ok=True)
            try:
                yield
            finally:
                self._database.flush()
                shutil.rmtree(self.folder, ignore_errors=True)

    def _take(self, lock: sqlite3.Connection) -> bool:
        with self._database.guarded():
            try:
                lock.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                return False
        return True

    def open_batches(self) -> list[OpenBatch]:
        rows = self._database.query("SELECT state FROM batches")
        found = (msgspec.json.decode(state, type=OpenBatch) for (state,) in rows)
        return [batch for batch in found if batch.job == self.job]

    def request(self, key: str) -> Sent | None:
        select = "SELECT attempts, status, body FROM batch_requests WHERE key = ?"
        rows = self._database.query(select, key)
        return Sent(*rows[0]) if rows else None

    def save(self, batch: OpenBatch, attempts: Mapping[str, int] = {}) -> None:
        """Record a batch, and which attempt it is for each of its requests."""
        state = msgspec.json.encode(batch).decode()
        insert = "REPLACE INTO batch_requests VALUES (?, ?, ?, ?, NULL, NULL)"
        requests = ((insert, (key, self.job, batch.name, n)) for key, n in attempts.items())
        head = [("REPLACE INTO batches VALUES (?, ?)", (batch.name, state))]
        self._database.commit(chain(head, requests))

    def answer(self, batch: OpenBatch, key: str, status: int, body: bytes) -> None:
        update = "UPDATE batch_requests SET status = ?, body = ? WHERE key = ? AND batch = ?"
        self._database.write((update, (status, body, key, batch.name)))

    def close(self, batch: OpenBatch, status: int, body: bytes, *, counts: bool = True) -> None:
        """Give this outcome to the requests that have none, as an attempt that `counts` or not."""
        update = (
            "UPDATE batch_requests SET status = ?, body = ?, attempts = attempts - ? "
            "WHERE batch = ? AND status IS NULL"
        )
        self._database.commit(
            [
                (update, (status, body, not counts, batch.name)),
                ("DELETE FROM batches WHERE key = ?", (batch.name,)),
            ]
        )

    def forget(self, *, replies: bool) -> None:
        """Drop the failures, so that the next run tries again, and perhaps the replies too."""
        delete = "DELETE FROM batch_requests WHERE job = ? AND (status != 200 OR (status AND ?))"
        self._database.commit([(delete, (self.job, replies))])
