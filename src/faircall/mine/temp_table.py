"""A mapping in a temporary SQLite table, so that memory does not grow with a log."""

import sqlite3
from collections.abc import Iterator, MutableMapping
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


class TempTable(MutableMapping[str, T]):
    """Holds copies of values of type `kind`, in order of insertion. `close` deletes the file."""

    def __init__(self, kind: Any) -> None:
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(kind)
        # `amine` moves between threads, but uses one at a time.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            "PRAGMA page_size = 16384; PRAGMA cache_size = -16384; PRAGMA journal_mode = OFF;"
            "CREATE TABLE items (key TEXT UNIQUE, value BLOB)"
        )

    def close(self) -> None:
        self._db.close()

    def __setitem__(self, key: str, value: T) -> None:
        upsert = "INSERT INTO items VALUES (?, ?) ON CONFLICT(key) DO UPDATE SET value = ?2"
        self._db.execute(upsert, (key, msgspec.json.encode(value)))

    def insert(self, key: str, value: T) -> bool:
        """Store `value` unless `key` is taken, and say whether it was stored."""
        insert = "INSERT OR IGNORE INTO items VALUES (?, ?)"
        return bool(self._db.execute(insert, (key, msgspec.json.encode(value))).rowcount)

    def __getitem__(self, key: str) -> T:
        for (value,) in self._db.execute("SELECT value FROM items WHERE key = ?", (key,)):
            return self._decoder.decode(value)
        raise KeyError(key)

    def __delitem__(self, key: str) -> None:
        self._db.execute("DELETE FROM items WHERE key = ?", (key,))

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._db.execute("SELECT key FROM items ORDER BY rowid"))

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM items").fetchone()[0])

    def scan(self) -> Iterator[T]:
        """The values in order, by one query. The table must not change meanwhile."""
        rows = self._db.execute("SELECT value FROM items ORDER BY rowid")
        return (self._decoder.decode(value) for (value,) in rows)
