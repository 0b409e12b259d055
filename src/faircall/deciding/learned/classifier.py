"""A fitted classifier, which needs only numpy to give verdicts."""

import time
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from faircall.core.case import Case
from faircall.core.chat import Usage
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.verdict import Verdict
from faircall.deciding.learned.features import Vector, context_text, pieces, vector
from faircall.deciding.probabilities import with_probabilities
from faircall.deciding.reading import verdict_of

ANYTHING = ""
"""The head that says whether any flag or tool fires."""


@dataclass(frozen=True)
class Classifier:
    heads: tuple[str, ...]
    columns: NDArray[np.int64]
    """The features seen in fitting, sorted. `weights` has a row for each, and a column a head."""
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]

    def chances(self, features: Vector) -> NDArray[np.float32]:
        rows = np.searchsorted(self.columns, features.columns).clip(max=len(self.columns) - 1)
        seen = self.columns[rows] == features.columns
        scores = features.values[seen] @ self.weights[rows[seen]] + self.bias
        chances: NDArray[np.float32] = 1 / (1 + np.exp(-scores))
        return chances

    def verdict(self, definition: Definition, case: Case) -> Verdict:
        started = time.perf_counter()
        found = [self.chances(features) for features in vectors(definition, case)]
        chances = dict(zip(self.heads, np.max(found, axis=0).tolist(), strict=True))
        verdict = (_fired if definition.fires else _chosen)(definition, chances)
        return replace(verdict, usage=Usage(cost=0.0), latency=time.perf_counter() - started)


def vectors(definition: Definition, case: Case) -> list[Vector]:
    """The whole text, and for flags each of its parts too."""
    parts = pieces(case.text) if definition.shape == "flags" else []
    return [vector(case.text, context_text(case)), *map(vector, parts)]


def _fired(definition: Definition, chances: dict[str, float]) -> Verdict:
    anything = chances.pop(ANYTHING)
    asks = chances.pop(ASK, None) if definition.shape == "tools" else None
    labels: tuple[str, ...] = ()
    if anything >= 0.5:
        likely = sorted(name for name, chance in chances.items() if chance >= 0.5)
        labels = tuple(likely or [max(chances, key=lambda name: chances[name])])
    elif asks is not None:
        labels = (ASK if asks >= 0.5 else ANSWER,)
    verdict = with_probabilities(definition, Verdict(labels=labels), chances)
    return replace(verdict, confidence=round(max(anything, 1 - anything), 6))


def _chosen(definition: Definition, chances: dict[str, float]) -> Verdict:
    total = sum(chances.values())
    shares = {label: chances.get(label, 0.0) / total for label in definition.labels}
    if definition.shape == "scale":
        verdict = verdict_of(sum(int(point) * share for point, share in shares.items()))
    else:
        verdict = verdict_of((max(shares, key=lambda label: shares[label]),))
    return with_probabilities(definition, verdict, shares)
