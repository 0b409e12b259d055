"""The store's tables. Migrations are only ever appended; `user_version` counts those applied."""

import sqlite3

from faircall.core.errors import StoreError

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            header TEXT NOT NULL
        )""",
        """CREATE TABLE trials (
            run INTEGER NOT NULL REFERENCES runs,
            position INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            trial TEXT NOT NULL,
            PRIMARY KEY (run, position)
        )""",
        "CREATE TABLE replies (key TEXT PRIMARY KEY, verdict TEXT NOT NULL)",
        "CREATE TABLE batches (key TEXT PRIMARY KEY, state TEXT NOT NULL)",
        """CREATE TABLE batch_requests (
            key TEXT PRIMARY KEY,
            job TEXT NOT NULL,
            batch TEXT NOT NULL,
            attempts INTEGER NOT NULL,
            status INTEGER,
            body BLOB
        )""",
    ),
)


def migrate(connection: sqlite3.Connection) -> None:
    if _version(connection) == len(MIGRATIONS):
        return
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        # Read again under the lock: another process may have just done this.
        if (version := _version(connection)) > len(MIGRATIONS):
            raise StoreError("This store was written by a newer faircall. Upgrade faircall.")
        for statements in MIGRATIONS[version:]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
