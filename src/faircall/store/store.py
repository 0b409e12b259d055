"""Runs and cached replies."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from faircall.core.errors import InputError, listing
from faircall.core.verdict import Failure, Trial, Verdict
from faircall.store.database import Database, to_json
from faircall.store.replies import LIFETIME, ReplyCache
from faircall.store.schema import case_key

Outcome = Literal["right", "wrong", "unlabelled", "error"]

_PAGE = 500
_trials = msgspec.json.Decoder(Trial)


class RunHeader(msgspec.Struct, kw_only=True):
    """Everything about a run but its trials."""

    id: str
    name: str
    model: str
    started: str
    document: dict[str, Any]
    folder: str
    path: str | None = None
    cases: str | list[str] | None = None
    columns: dict[str, dict[str, str]] = {}
    """For each case file that was read with a mapping of columns, that mapping."""
    planned: int
    repeat: int = 1
    notes: list[str] = []
    finished: bool = False
    stopped: str | None = None
    seconds: float = 0.0
    calls: int = 0
    cost: float | None = 0.0
    """New spend: replies from the cache add nothing."""
    headline: dict[str, float | None] = {}
    attachments: dict[str, Any] = {}
    """What the command that made the run adds to it, such as the history of a search."""

    @property
    def case_files(self) -> list[Path]:
        return [*map(Path, [self.cases] if isinstance(self.cases, str) else self.cases or ())]

    @staticmethod
    def named(files: list[Path]) -> str | list[str] | None:
        """`files` as `cases` holds them."""
        names = [str(file.absolute()) for file in files]
        return names[0] if len(names) == 1 else names or None


class _Result(msgspec.Struct, omit_defaults=True):
    """A trial without its case, which many runs share."""

    verdict: Verdict | None = None
    error: Failure | None = None
    repeat: int = 0


def default_folder() -> Path:
    return Path(os.environ.get("FAIRCALL_HOME") or ".faircall")


class Store:
    """A folder with run history and the reply cache."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder) if folder else default_folder()
        self.database = Database(self.folder.absolute() / "faircall.db")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def cache(self, *, read: bool = True) -> ReplyCache:
        return ReplyCache(self.database, read=read)

    def save_header(self, header: RunHeader) -> int:
        """Add or update a run, and give its number."""
        self.database.flush()
        rows = self.database.query(
            "INSERT INTO runs (id, header) VALUES (?, ?) "
            "ON CONFLICT (id) DO UPDATE SET header = excluded.header RETURNING number",
            header.id,
            to_json(header),
        )
        return int(rows[0][0])

    def add_trial(self, run: int, position: int, outcome: Outcome, trial: Trial) -> None:
        case = to_json(trial.case)
        key, result = case_key(case), to_json(_Result(trial.verdict, trial.error, trial.repeat))
        self.database.write(
            ("INSERT OR IGNORE INTO cases VALUES (?, ?)", (key, case)),
            (
                "REPLACE INTO results VALUES (?, ?, ?, ?, ?)",
                (run, position, outcome, key, result),
            ),
        )

    def delete(self, runs: Iterable[str]) -> None:
        """Delete runs by their whole ids, with the cases that only they used, and shrink the file.

        Expired replies go too.
        """
        self.database.commit(
            [
                *(("DELETE FROM runs WHERE id = ?", (run,)) for run in runs),
                ("DELETE FROM results WHERE run NOT IN (SELECT number FROM runs)", ()),
                ("DELETE FROM cases WHERE key NOT IN (SELECT case_key FROM results)", ()),
                ("DELETE FROM replies WHERE stored <= ?", (time.time() - LIFETIME,)),
            ]
        )
        self.database.query("VACUUM")
        self.database.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def headers(self, limit: int = -1) -> list[RunHeader]:
        """The newest runs first."""
        rows = self.database.query("SELECT header FROM runs ORDER BY number DESC LIMIT ?", limit)
        return [msgspec.json.decode(header, type=RunHeader) for (header,) in rows]

    def find(self, reference: str) -> tuple[int, RunHeader]:
        """A run by its id or the start of it, or as `last`, `last~1` and so on."""
        select = "SELECT number, header FROM runs"
        name, _, back = reference.partition("~")
        if name == "last" and (back or "0").isdecimal() and len(back) < 18:
            rows = self.database.query(f"{select} ORDER BY number DESC LIMIT ?, 1", int(back or 0))
        else:
            rows = self.database.query(f"{select} WHERE instr(id, ?) = 1 LIMIT 5", reference)
        found = [(number, msgspec.json.decode(text, type=RunHeader)) for number, text in rows]
        if not found:
            raise InputError(f'No run in {self.folder} is "{reference}". See `faircall runs`.')
        if len(found) > 1:
            raise InputError(f'"{reference}" could be {listing(h.id for _, h in found)}.')
        return found[0]

    def trial_count(self, run: int) -> int:
        return int(self.database.query("SELECT count(*) FROM results WHERE run = ?", run)[0][0])

    def trials(self, run: int, outcome: Outcome | None = None) -> Iterator[Trial]:
        """In the order of the cases, a page at a time."""
        self.database.flush()
        last = -1
        while rows := self.database.query(
            "SELECT position, trial FROM trials WHERE run = ? AND position > ? "
            "AND outcome = coalesce(?, outcome) ORDER BY position LIMIT ?",
            *(run, last, outcome, _PAGE),
        ):
            last = rows[-1][0]
            yield from (_trials.decode(text) for _, text in rows)
