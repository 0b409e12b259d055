"""A fitted classifier, which needs only numpy to give verdicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from faircall.backends.classifier.encoder import WIDTH
from faircall.backends.classifier.features import DENSE, Vector, vectors
from faircall.core.case import Case
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.messages import Usage
from faircall.core.verdict import Verdict

ANYTHING = ""
"""The head that says whether any flag or tool fires."""

Familiarity = tuple[float, float]
"""How like the fitted cases a text is, from 0 to 1: in meaning, and in spelling."""


class Reading(NamedTuple):
    scores: dict[str, float]
    """Log-odds, by head."""
    familiarity: Familiarity


@dataclass(frozen=True)
class Classifier:
    heads: tuple[str, ...]
    columns: NDArray[np.int64]
    """The features seen in fitting, sorted. `weights` has a row for each, and a column a head."""
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]
    subjects: NDArray[np.float32]
    """The main directions of the fitted cases' embeddings, one a row."""

    def read(self, parts: Sequence[Vector]) -> Reading:
        """A text scores as its worst part does, and is as familiar as its strangest."""
        scores, likeness = [], []
        for part in parts:
            rows = np.searchsorted(self.columns, part.columns).clip(max=len(self.columns) - 1)
            seen = self.columns[rows] == part.columns
            scores.append(part.values[seen] @ self.weights[rows[seen]] + self.bias)
            meaning = np.linalg.norm(self.subjects @ part.values[:WIDTH])
            likeness.append((meaning, seen[DENSE:].sum() / max(len(seen) - DENSE, 1)))
        least = np.min(likeness, axis=0).tolist()
        highest = np.max(scores, axis=0).tolist()
        return Reading(dict(zip(self.heads, highest, strict=True)), (least[0], least[1]))

    def verdict(self, definition: Definition, case: Case) -> tuple[Verdict, Familiarity]:
        started = time.perf_counter()
        reading = self.read(vectors(definition, case))
        verdict = verdict_from(definition, reading.scores)
        timed = replace(verdict, usage=Usage(cost=0.0), latency=time.perf_counter() - started)
        return timed, reading.familiarity


def verdict_from(definition: Definition, scores: dict[str, float]) -> Verdict:
    chances = {head: float(np.exp(-np.logaddexp(0, -score))) for head, score in scores.items()}
    return (_fired if definition.shape.multi_label else _chosen)(definition, chances)


def _fired(definition: Definition, chances: dict[str, float]) -> Verdict:
    anything = chances.pop(ANYTHING)
    asks = chances.pop(ASK, None) if definition.shape.fallbacks else None
    # The gate says whether anything fires, and the other heads only say what.
    likeliest = max(chances, key=lambda name: chances[name])
    capped = {name: min(chance, anything) for name, chance in chances.items()}
    chances = dict.fromkeys(definition.labels, 0.0) | capped | {likeliest: anything}
    labels = tuple(sorted(name for name, chance in chances.items() if chance >= 0.5))
    if not labels and asks is not None:
        labels = (ASK if asks >= 0.5 else ANSWER,)
    return definition.shape.with_probabilities(definition.shape.verdict(labels), chances)


def _chosen(definition: Definition, chances: dict[str, float]) -> Verdict:
    total = sum(chances.values())
    shares = {label: chances.get(label, 0.0) / total for label in definition.labels}
    verdict = definition.shape.verdict(definition.shape.predicted(shares, {}))
    return definition.shape.with_probabilities(verdict, shares)
