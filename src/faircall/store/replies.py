"""The cache of replies, which must not outlive the model that gave them."""

import time

import msgspec

from faircall.core.verdict import Verdict
from faircall.store.database import Database, to_json

LIFETIME = 7 * 24 * 3600

_verdicts = msgspec.json.Decoder(Verdict)


class ReplyCache:
    """Implements Cache, for one run. Unless it may `read`, it only takes new replies in."""

    def __init__(self, database: Database, *, read: bool = True) -> None:
        self._database, self._read = database, read
        self._opened = time.time()
        # Pairs of a model and a version.
        self._served: set[tuple[str, str]] = set()
        self._fresh: set[tuple[str, str]] = set()

    def get(self, key: str) -> Verdict | None:
        select = "SELECT verdict, model, model_version FROM replies WHERE key = ? AND stored > ?"
        rows = self._database.query(select, key, self._opened - LIFETIME) if self._read else []
        if not rows:
            return None
        verdict, model, version = rows[0]
        if version:
            self._served.add((model, version))
        return _verdicts.decode(verdict)

    def put(self, key: str, verdict: Verdict, model: str = "") -> None:
        version = verdict.model_version
        if version and (model, version) not in self._fresh:
            self._fresh.add((model, version))
            # This run's own replies stay, since a router may answer with several models.
            self._database.query(
                "DELETE FROM replies WHERE stored < ?3 AND "
                "(model = ?1 AND model_version < ?2 OR model = ?1 AND model_version > ?2)",
                *(model, version, self._opened),
            )
        row = (key, to_json(verdict), time.time(), model, version)
        self._database.write(("REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", row))

    def outdated(self) -> list[str]:
        """The versions whose replies it gave out, and that a fresh reply has since replaced."""
        asked = {model for model, _ in self._fresh}
        return sorted(version for model, version in self._served - self._fresh if model in asked)
