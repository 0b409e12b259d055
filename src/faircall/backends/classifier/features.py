"""Text as a sparse vector: its meaning, its conversation's meaning, and its spelling."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faircall.backends.classifier.encoder import WIDTH, embedder
from faircall.core.case import Case
from faircall.core.definition import Definition

DENSE = 2 * WIDTH
_BUCKETS = 2**20
_CONTEXT_WEIGHT = 0.4
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\s*")
_SHORTEST_PIECE, _WINDOW = 4, 24


class Vector(NamedTuple):
    """The first WIDTH values are the text's embedding. `columns` is sorted."""

    columns: NDArray[np.int64]
    values: NDArray[np.float32]


def vector(text: str, context: str = "") -> Vector:
    earlier = embedder()(context) * _CONTEXT_WEIGHT if context else np.zeros(WIDTH, np.float32)
    grams = _character_grams(text)
    weights = np.full(len(grams), max(len(grams), 1) ** -0.5, dtype=np.float32)
    return Vector(
        np.concatenate([np.arange(DENSE), DENSE + grams]),
        np.concatenate([embedder()(text), earlier, weights]),
    )


remembered_vector = lru_cache(maxsize=20_000)(vector)
"""For fitting, which meets the same texts again and again. Text in production is not kept."""


def vectors(
    definition: Definition, case: Case, make: Callable[[str, str], Vector] = vector
) -> list[Vector]:
    """The whole text, and for flags each of its parts too."""
    parts = pieces(case.text) if definition.shape.by_sentence else []
    return [make(case.text, context_text(case)), *(make(part, "") for part in parts)]


def _character_grams(text: str) -> NDArray[np.int64]:
    """The distinct runs of two to four characters, hashed."""
    plain = " ".join(text.lower().split()).encode("utf-32-le", errors="replace")
    codes = np.frombuffer(plain, dtype=np.uint32).astype(np.uint64)
    rolling, found = codes, []
    for length in range(1, 4):
        rolling = rolling[:-1] * np.uint64(0x1F3D5B79) + codes[length:] + np.uint64(length)
        rolling *= np.uint64(0x9E3779B97F4A7C15)
        found.append(rolling >> np.uint64(44))
    return np.unique(np.concatenate(found)).astype(np.int64) % _BUCKETS


def context_text(case: Case) -> str:
    """The latest turns, which say what a short message refers to."""
    return " ".join(turn.content[-600:] for turn in case.context[-4:] if turn.role != "system")


def pieces(text: str) -> list[str]:
    """The parts of a text that could each raise a flag; none if the text is a single part.

    An embedding is an average, so enough harmless words would drown one bad sentence.
    """
    found: list[str] = []
    words: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        words += sentence.split()
        if len(words) >= _SHORTEST_PIECE:
            found += _windows(words)
            words = []
    if words and found:
        found.append(" ".join([*found[-1].split()[-_SHORTEST_PIECE:], *words]))
    return list(dict.fromkeys(found)) if len(found) > 1 else []


def _windows(words: list[str]) -> list[str]:
    if len(words) <= _WINDOW * 3 // 2:
        return [" ".join(words)]
    starts = range(0, len(words) - _WINDOW // 2, _WINDOW // 2)
    return [" ".join(words[start : start + _WINDOW]) for start in starts]
