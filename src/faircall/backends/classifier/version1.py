"""Classifiers in files of version 1, which must keep their verdicts: MiniLM's last layer and
character n-grams, under logistic heads."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faircall.backends.classifier.features import character_grams, pieces
from faircall.backends.classifier.model import Reading
from faircall.backends.encoders.encoder import Floats, open_session
from faircall.backends.hub import fetch
from faircall.core.case import Case
from faircall.core.definition import Definition

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384
_DENSE, _WINDOW, _CONTEXT_WEIGHT = 2 * WIDTH, 254, 0.4


@dataclass(frozen=True)
class Version1:
    """Implements Classifier."""

    heads: tuple[str, ...]
    columns: NDArray[np.int64]
    """The features seen in fitting, sorted. `weights` has a row for each, and a column a head."""
    weights: Floats
    bias: Floats
    subjects: Floats

    def load(self) -> None:
        _loaded()

    def read(self, definition: Definition, case: Case, *, on_disk: bool = False) -> Reading:
        started = time.perf_counter()
        turns = (turn.content[-600:] for turn in case.context[-4:] if turn.role != "system")
        parts = pieces(case.text) if definition.shape.by_sentence else []
        scores, likeness = [], []
        for text, context in [(case.text, " ".join(turns)), *((part, "") for part in parts)]:
            columns, values = _vector(text, context)
            rows = np.searchsorted(self.columns, columns).clip(max=len(self.columns) - 1)
            seen = self.columns[rows] == columns
            scores.append(values[seen] @ self.weights[rows[seen]] + self.bias)
            meaning = np.linalg.norm(self.subjects @ values[:WIDTH])
            likeness.append((meaning, seen[_DENSE:].sum() / max(len(seen) - _DENSE, 1)))
        least = np.min(likeness, axis=0).tolist()
        chances = np.exp(-np.logaddexp(0, -np.max(scores, axis=0).astype(float))).tolist()
        by_head = dict(zip(self.heads, chances, strict=True))
        return Reading(by_head, (least[0], least[1]), time.perf_counter() - started)


def _vector(text: str, context: str) -> tuple[NDArray[np.int64], Floats]:
    earlier = _embedding(context) * _CONTEXT_WEIGHT if context else np.zeros(WIDTH, np.float32)
    grams = character_grams(text)
    weights = np.full(len(grams), max(len(grams), 1) ** -0.5, dtype=np.float32)
    columns = np.concatenate([np.arange(_DENSE), _DENSE + grams])
    return columns, np.concatenate([_embedding(text), earlier, weights])


def _embedding(text: str) -> Floats:
    session, tokenizer = _loaded()
    first, *ids, last = tokenizer.encode(text, padding=None, truncation=None).ids
    total = np.zeros(WIDTH, dtype=np.float32)
    # One text a run: this model's quantisation is scaled by batch.
    for start in range(0, max(len(ids), 1), _WINDOW):
        window = np.array([[first, *ids[start : start + _WINDOW], last]], dtype=np.int64)
        feed = {"attention_mask": np.ones_like(window), "token_type_ids": np.zeros_like(window)}
        total += session.run(None, feed | {"input_ids": window})[0][0].sum(axis=0)
    unit: Floats = total / np.linalg.norm(total)
    return unit


@cache
def _loaded() -> tuple[Any, Any]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(fetch(REPOSITORY, "tokenizer.json"))).compile()
    return open_session(fetch(REPOSITORY, "onnx/model_quantized.onnx")), tokenizer
