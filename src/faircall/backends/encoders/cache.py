"""Embeddings that are computed once: those of cases on disk, and the latest of any in memory."""

import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b

import numpy as np

from faircall.backends.encoders.catalogue import identity
from faircall.backends.encoders.encoder import Embedding, load_encoder
from faircall.providers.environment import cache_folder

_MOST_IN_MEMORY = 10_000
_MOST_ON_DISK = 250_000
_AT_ONCE = 1000
_CREATE = "CREATE TABLE IF NOT EXISTS embeddings (key PRIMARY KEY, vector, seconds)"

# By hash, so that no text is kept. A stream's checks read the same sentences again and again.
_recent: OrderedDict[bytes, Embedding] = OrderedDict()
_lock = threading.Lock()


def embed(name: str, prompt: str, texts: Sequence[str], *, on_disk: bool) -> list[Embedding]:
    """Text from production must not be kept `on_disk`, as an embedding says much about it."""
    salt = blake2b(f"{identity(name)} {prompt}".encode()).digest()
    keys = [blake2b(text.encode(), digest_size=16, key=salt).digest() for text in texts]
    with _lock:
        found = {key: _recent[key] for key in keys if key in _recent}
    if on_disk and len(found) < len(set(keys)):
        found |= _stored({*keys} - found.keys())
    missing = [
        *{key: text for key, text in zip(keys, texts, strict=True) if key not in found}.items()
    ]
    # In parts, so that an interrupted fit keeps most of its work. Like lengths batch best.
    missing.sort(key=lambda item: len(item[1]))
    for start in range(0, len(missing), _AT_ONCE):
        new_keys, new_texts = zip(*missing[start : start + _AT_ONCE], strict=True)
        new = dict(zip(new_keys, load_encoder(name)(new_texts, prompt), strict=True))
        found |= new
        if on_disk:
            _store(new)
    with _lock:
        _recent.update(found)
        while len(_recent) > _MOST_IN_MEMORY:
            _recent.popitem(last=False)
    return [found[key] for key in keys]


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """A damaged file is deleted, so that the next use starts afresh."""
    if not (file := cache_folder() / "embeddings.db").exists():
        file.touch(0o600)
    try:
        with closing(sqlite3.connect(file, timeout=10)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_CREATE)
            with database:
                yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            file.unlink()
        raise


def _stored(keys: set[bytes]) -> dict[bytes, Embedding]:
    found, select = {}, "SELECT vector, seconds FROM embeddings WHERE key = ?"
    # A cache that cannot be used costs time, and nothing else.
    with suppress(sqlite3.Error, OSError), _database() as database:
        database.execute("BEGIN")
        for key in keys:
            for vector, seconds in database.execute(select, [key]):
                found[key] = Embedding(np.frombuffer(vector, "<f2"), seconds)
    return found


def _store(new: dict[bytes, Embedding]) -> None:
    rows = [(key, each.vector.astype("<f2").tobytes(), each.seconds) for key, each in new.items()]
    with suppress(sqlite3.Error, OSError), _database() as database:
        database.executemany("REPLACE INTO embeddings VALUES (?, ?, ?)", rows)
        oldest = "(SELECT max(rowid) FROM embeddings) - ?"
        database.execute(f"DELETE FROM embeddings WHERE rowid <= {oldest}", [_MOST_ON_DISK])
