"""A fitted classifier, and the verdict that follows from its scores."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from faircall.backends.classifier.features import Features, Featuriser
from faircall.backends.classifier.ridge import Curve
from faircall.backends.encoders.encoder import Floats, load_encoder
from faircall.core.case import Case
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import DecisionError
from faircall.core.verdict import Verdict

ANYTHING = ""
"""The head that says whether any flag or tool fires."""

_LENGTH_PENALTY, _MOST_PENALISED = 0.7, 32

Familiarity = tuple[float, float]
"""How like the fitted cases a text is, from 0 to 1: in meaning, and in spelling."""


class Reading(NamedTuple):
    chances: dict[str, float]
    """By head."""
    familiarity: Familiarity
    seconds: float = 0.0


class Classifier(Protocol):
    @property
    def heads(self) -> tuple[str, ...]: ...

    def load(self) -> None:
        """Load the encoder now, and not at the first text."""

    def read(self, definition: Definition, case: Case, *, on_disk: bool = False) -> Reading:
        """A text scores as its worst passage does, and is as familiar as its strangest."""


class Scaler(NamedTuple):
    mean: Floats
    scale: Floats

    def __call__(self, vectors: NDArray[np.float16]) -> Floats:
        """Standardised, and of unit length, or a short text would score far from every other."""
        rows: Floats = (vectors - self.mean) * self.scale
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
        return rows


class Domain(NamedTuple):
    """What the training cases look like."""

    subjects: Floats
    """The main directions of their embeddings, one a row."""
    grams: NDArray[np.bool_]
    """For each hash, whether a case has such a character n-gram."""

    def familiarity(self, rows: Floats, features: Features) -> Familiarity:
        meaning = np.linalg.norm(rows @ self.subjects.T, axis=1).min()
        # A few cases in a language make its n-grams familiar, but teach the encoder none of it.
        spelling = min(
            known * self.grams[grams].sum() / max(len(grams), 1)
            for grams, known in zip(features.grams, features.words_per_token, strict=True)
        )
        return float(meaning), float(spelling)


class Heads(NamedTuple):
    """`slopes` has a column for each head. `curve` adds to the last, which is then ANYTHING."""

    slopes: Floats
    bias: Floats
    curve: Curve

    def __call__(self, rows: Floats) -> Floats:
        """The highest score of each head over the rows."""
        scores = rows @ self.slopes + self.bias
        scores[:, -1] += self.curve(rows)
        highest: Floats = scores.max(axis=0)
        return highest


@dataclass(frozen=True)
class Probe:
    """Implements Classifier: ridge heads on an encoder's middle layers."""

    featuriser: Featuriser
    scaler: Scaler
    heads: tuple[str, ...]
    score: Heads
    domain: Domain

    def load(self) -> None:
        load_encoder(self.featuriser.encoder)

    def read(self, definition: Definition, case: Case, *, on_disk: bool = False) -> Reading:
        [features] = self.featuriser(definition, [case], on_disk=on_disk)
        rows = self.scaler(features.vectors)
        if not np.isfinite(scores := self.score(rows) - length_penalty(features)).all():
            raise DecisionError("unreadable", "The encoder overflowed on this text. Name another.")
        chances = chances_of(definition, self.heads, scores)
        return Reading(chances, self.domain.familiarity(rows, features), features.seconds)


def length_penalty(features: Features) -> float:
    """Each passage is another chance of a false alarm, so a long text needs higher odds.

    It stops growing, or enough padding would hide any violation.
    """
    passages = max(len(features.vectors) - features.whole, 1)
    return _LENGTH_PENALTY * math.log(min(passages, _MOST_PENALISED))


def chances_of(definition: Definition, heads: tuple[str, ...], scores: Floats) -> dict[str, float]:
    wide = scores.astype(float)
    against = np.logaddexp(0, wide) if definition.shape.multi_label else np.logaddexp.reduce(wide)
    return dict(zip(heads, np.exp(wide - against).tolist(), strict=True))


def verdict_from(definition: Definition, chances: dict[str, float]) -> Verdict:
    return (_fired if definition.shape.multi_label else _chosen)(definition, dict(chances))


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
