"""Fit and calibrate the linear heads on one set of cases."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faircall.backends.classifier.features import GRAM_HASHES, Features, Featuriser
from faircall.backends.classifier.model import (
    ANYTHING,
    Domain,
    Heads,
    Probe,
    Reading,
    Scaler,
    chances_of,
    length_penalty,
)
from faircall.backends.classifier.ridge import (
    Curve,
    halved,
    inverse_temperature,
    linear,
    platt,
    quadratic,
)
from faircall.backends.encoders.encoder import Floats
from faircall.core.case import Labels
from faircall.core.definition import ANSWER, ASK, Definition

_MOST_SUBJECTS, _SUBJECT_SAMPLE = 32, 300
_CONTEXT_EMPHASIS = 0.4
_BACKGROUND_WEIGHT = 0.2


class Example(NamedTuple):
    features: Features
    labels: Labels
    outcome: Labels
    fold: int
    is_background: bool


class _Row(NamedTuple):
    example: int
    passage: int
    weight: float = 1.0


def fit_heads(
    definition: Definition, featuriser: Featuriser, examples: Sequence[Example]
) -> tuple[Probe, dict[int, Reading]]:
    """The classifier, and by index each example as read without its fold. Background has none."""
    names, targets = _targets(definition, [example.labels for example in examples])
    graded = _graded(names, targets) if definition.shape.points else targets
    scaler = _scaler(featuriser, examples)
    passages = [scaler(example.features.vectors) for example in examples]

    def problem(rows: list[_Row]) -> tuple[Floats, Floats, Floats]:
        x = np.array([passages[row.example][row.passage] for row in rows])
        owners = [row.example for row in rows]
        return x, graded[owners], _balanced(rows, examples)[:, None] * np.abs(targets[owners])

    rows, suspects = _rows(examples)
    if suspects:
        # A first fit finds the passage at fault, or harmless ones would be learned as faults.
        x, wanted, weights = problem(rows)
        gate = linear(x, wanted[:, -1:], weights[:, -1:])[0]
        rows = [r for r in rows if r.example not in suspects or examples[r.example].features.whole]
        for number in sorted(suspects):
            first = int(examples[number].features.whole)
            rows.append(_Row(number, first + int((passages[number][first:] @ gate).argmax())))
    folds = sorted({example.fold for example in examples})
    if len(folds) == 1:
        folds = []  # Without its only fold, nothing would be left to fit on.
    seen = np.array([[examples[row.example].fold != fold for fold in [*folds, -1]] for row in rows])
    *without_folds, heads = _regressions(*problem(rows), seen, gated=ANYTHING in names)
    held, raw, familiar = [], [], []
    for fold, without in zip(folds, without_folds, strict=True):
        domain = _domain(scaler, [example for example in examples if example.fold != fold])
        for number, example in enumerate(examples):
            if example.fold == fold and not example.is_background:
                held.append(number)
                raw.append(without(passages[number]))
                familiar.append(domain.familiarity(passages[number], example.features))
    scores = np.array(raw, np.float32).reshape(len(held), len(names))
    offsets = -np.array([length_penalty(examples[n].features) for n in held], np.float32)
    slope, shift = _calibration(definition, names, scores, targets[held], offsets)
    calibrated = scores * slope + shift + offsets[:, None]
    readings = {
        number: Reading(chances_of(definition, names, row), familiarity)
        for number, row, familiarity in zip(held, calibrated, familiar, strict=True)
    }
    curve = heads.curve._replace(gains=heads.curve.gains * slope[-1])
    heads = Heads(heads.slopes * slope, heads.bias * slope + shift, curve)
    return Probe(featuriser, scaler, names, heads, _domain(scaler, examples)), readings


def _scaler(featuriser: Featuriser, examples: Sequence[Example]) -> Scaler:
    vectors = np.array([example.features.vectors[0] for example in examples], dtype=np.float32)
    spread = vectors.std(axis=0)
    scale = 1 / (spread + spread.mean() / 20 + 1e-9)
    if featuriser.reads_context:
        scale[len(scale) // 2 :] *= _CONTEXT_EMPHASIS
    return Scaler(vectors.mean(axis=0), scale)


def _regressions(
    x: Floats, targets: Floats, weights: Floats, seen: NDArray[np.bool_], *, gated: bool
) -> list[Heads]:
    """All heads, for each column of `seen`, on the rows that it marks."""
    fits, plain = seen.shape[1], targets.shape[1] - gated
    wanted, weighted = np.repeat(targets, fits, axis=1), np.repeat(weights, fits, axis=1)
    weighted *= np.tile(seen, targets.shape[1])
    slopes, bias = linear(x, wanted[:, : plain * fits], weighted[:, : plain * fits])
    curves = [Curve(np.zeros((x.shape[1], 0), np.float32), np.zeros(0, np.float32))] * fits
    if gated:
        gate, level, curves = quadratic(x, wanted[:, -fits:], weighted[:, -fits:])
        slopes, bias = np.hstack([slopes, gate]), np.hstack([bias, level])
    return [Heads(slopes[:, n::fits].copy(), bias[n::fits], curves[n]) for n in range(fits)]


def _rows(examples: Sequence[Example]) -> tuple[list[_Row], set[int]]:
    """The passages whose labels are known, and the flagged examples that have several.

    Every passage of a clean text is clean.
    """
    rows, suspects = [], set()
    for number, example in enumerate(examples):
        count = len(example.features.vectors)
        if count > 1 and example.labels:
            suspects.add(number)
        if example.labels and example.features.whole:
            rows.append(_Row(number, 0))
        else:
            # Until the passage at fault is known, all of a long flagged text share its blame.
            weight = 1 / count if example.labels else count**-0.5
            rows += [_Row(number, passage, weight) for passage in range(count)]
    return rows, suspects


def _balanced(rows: Sequence[_Row], examples: Sequence[Example]) -> Floats:
    """The rows' weights, such that each outcome weighs about the same in all."""
    owners = [examples[row.example] for row in rows]
    weights = np.array([_BACKGROUND_WEIGHT if e.is_background else 1.0 for e in owners])
    weights *= [row.weight for row in rows]
    totals = Counter[Labels]()
    for example, weight in zip(owners, weights, strict=True):
        totals[example.outcome] += weight
    weights /= [totals[example.outcome] for example in owners]
    return np.asarray(weights * sum(totals.values()) / len(totals), np.float32)


def _targets(definition: Definition, answers: list[Labels]) -> tuple[tuple[str, ...], Floats]:
    """The heads, and what each should say of each answer: 1, -1, or 0 if it has no say."""
    shape = definition.shape
    names = sorted({name for answer in answers for name in shape.fired(answer)})
    targets = {name: [1 if name in answer else -1 for answer in answers] for name in names}
    if shape.fallbacks and (ASK,) in answers and (ANSWER,) in answers:
        targets[ASK] = [(answer == (ASK,)) - (answer == (ANSWER,)) for answer in answers]
    if shape.multi_label:
        targets[ANYTHING] = [1 if shape.fired(answer) else -1 for answer in answers]
    return tuple(targets), np.array([*targets.values()], dtype=np.float32).T


def _graded(points: tuple[str, ...], targets: Floats) -> Floats:
    """Targets for a scale, with which all heads share one regression on the score. Their softmax
    is then a bell curve around its result."""
    values = np.array(points, dtype=np.float32)
    given = values[targets.argmax(axis=1)]
    values, given = ((each - given.mean()) / given.std() for each in (values, given))
    return np.asarray(np.outer(given, values) - values**2 / 2, np.float32)


def _calibration(
    definition: Definition, heads: tuple[str, ...], scores: Floats, targets: Floats, offsets: Floats
) -> Floats:
    """A slope and a shift for each head. The labels share theirs, which keeps them in order."""
    if not definition.shape.multi_label:
        slope = inverse_temperature(scores, targets > 0)
        return np.repeat(np.array([[slope], [0]], np.float32), len(heads), axis=1)
    alone = [ANYTHING, *definition.shape.fallbacks]
    lines = np.empty((2, len(heads)), np.float32)
    shared = [n for n, head in enumerate(heads) if head not in alone]
    for columns in [shared, *([n] for n, head in enumerate(heads) if head in alone)]:
        cases, among = np.nonzero(targets[:, columns])
        yes = targets[:, columns][cases, among] > 0
        weights = np.ones(len(yes), np.float32)
        if columns is not shared and 0 < yes.sum() < len(yes):
            # Lean from the cases' own mix, seldom that of real traffic, towards an even one.
            weights = np.where(yes, yes.mean(), 1 - yes.mean()) ** -0.25
            weights /= weights.mean()
        line = platt(scores[:, columns][cases, among], yes, weights, offsets[cases])
        lines[:, columns] = line[:, None]
    return lines


def _domain(scaler: Scaler, examples: Sequence[Example]) -> Domain:
    grams = np.zeros(GRAM_HASHES, dtype=bool)
    grams[np.concatenate([each for example in examples for each in example.features.grams])] = True
    sample = examples[:: len(examples) // _SUBJECT_SAMPLE + 1]
    vectors = scaler(np.array([example.features.vectors[0] for example in sample]))
    # Far fewer directions than cases, so that a saved file holds no single case's embedding.
    count = min(_MOST_SUBJECTS, max(1, len(examples) // 8))
    directions = np.linalg.eigh(vectors @ vectors.T).eigenvectors[:, -count:].T @ vectors
    lengths = np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-9)
    return Domain(halved(directions / lengths), grams)
