"""The store's tables. Migrations are only ever appended; `user_version` counts those applied."""

import sqlite3
from hashlib import blake2b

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
    (
        # Runs can be deleted, and a number that came back would adopt another run's results.
        """CREATE TABLE new_runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            header TEXT NOT NULL
        )""",
        "INSERT INTO new_runs SELECT * FROM runs",
        "DROP TABLE runs",
        "ALTER TABLE new_runs RENAME TO runs",
        "CREATE TABLE cases (key BLOB PRIMARY KEY, content TEXT NOT NULL)",
        """CREATE TABLE results (
            run INTEGER NOT NULL REFERENCES runs,
            position INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            case_key BLOB NOT NULL REFERENCES cases,
            result TEXT NOT NULL,
            PRIMARY KEY (run, position)
        )""",
        """INSERT OR IGNORE INTO cases SELECT case_key(content), content
        FROM (SELECT json_extract(trial, '$.case') AS content FROM trials)""",
        """INSERT INTO results SELECT run, position, outcome,
        case_key(json_extract(trial, '$.case')), json_remove(trial, '$.case') FROM trials""",
        "DROP TABLE trials",
        # A result always holds a verdict or an error, so the comma always has something after it.
        """CREATE VIEW trials AS SELECT run, position, outcome,
        '{"case":' || content || ',' || substr(result, 2) AS trial
        FROM results CROSS JOIN cases ON cases.key = case_key""",
        "ALTER TABLE replies ADD COLUMN stored REAL",
        "ALTER TABLE replies ADD COLUMN model TEXT",
        "ALTER TABLE replies ADD COLUMN model_version TEXT",
        "UPDATE replies SET stored = strftime('%s')",
        "CREATE INDEX replies_by_model ON replies (model, model_version)",
    ),
)


def case_key(content: str) -> bytes:
    return blake2b(content.encode(), digest_size=16).digest()


def is_current(connection: sqlite3.Connection) -> bool:
    return _version(connection) == len(MIGRATIONS)


def migrate(connection: sqlite3.Connection) -> None:
    connection.create_function("case_key", 1, case_key, deterministic=True)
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
