"""Fit the linear heads on one set of cases."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faircall.backends.classifier.encoder import WIDTH
from faircall.backends.classifier.features import DENSE, Vector
from faircall.backends.classifier.model import ANYTHING, Classifier
from faircall.core.case import Labels
from faircall.core.definition import ANSWER, ASK, Definition

_MOST_SUBJECTS = 32


class Example(NamedTuple):
    parts: list[Vector]
    """The whole text first."""
    labels: Labels
    weight: float


class _Row(NamedTuple):
    number: int
    labels: Labels
    weight: float


def fit_heads(
    definition: Definition, examples: Sequence[Example], *, gate_only: bool = False
) -> Classifier:
    """`examples` must hold more than one outcome. With `gate_only`, only whether anything fires
    is learned, and not what."""
    columns, matrix = _matrix([part for example in examples for part in example.parts])
    starts = np.cumsum([0, *(len(example.parts) for example in examples)]).tolist()
    rows = [_Row(start, e.labels, e.weight) for start, e in zip(starts, examples, strict=False)]
    subjects = _subjects(np.array([example.parts[0].values[:WIDTH] for example in examples]))
    if definition.shape.by_sentence:
        rows += _part_rows(matrix, rows, starts)
    targets = _targets(definition, [row.labels for row in rows])
    if gate_only:
        targets = dict.fromkeys(targets, targets[ANYTHING])
    fitted = {wanted: _head(matrix, rows, wanted) for wanted in set(targets.values())}
    heads = np.array([fitted[wanted] for wanted in targets.values()], dtype=np.float32)
    return Classifier(tuple(targets), columns, heads[:, :-1].T.copy(), heads[:, -1], subjects)


def _part_rows(matrix: Any, wholes: list[_Row], starts: list[int]) -> list[_Row]:
    """Every part of a clean text is clean. In a flagged text, a first fit finds the part at fault;
    without it the harmless sentences of flagged texts would be learned as faults."""
    spans = [(row, range(row.number + 1, end)) for row, end in zip(wholes, starts[1:], strict=True)]
    clean = [
        _Row(number, (), row.weight / len(parts) ** 0.5)
        for row, parts in spans
        if not row.labels
        for number in parts
    ]
    flagged = [(row, parts) for row, parts in spans if row.labels and parts]
    if not flagged:
        return clean
    rows = wholes + clean
    scores = matrix @ _head(matrix, rows, tuple(bool(row.labels) for row in rows))[:-1]
    return clean + [row._replace(number=max(p, key=scores.__getitem__)) for row, p in flagged]


def _matrix(parts: list[Vector]) -> tuple[NDArray[np.int64], Any]:
    from scipy.sparse import csr_matrix

    found = np.concatenate([part.columns for part in parts])
    used = np.zeros(found.max() + 1, dtype=bool)
    used[:DENSE] = used[found] = True
    starts = np.cumsum([0, *(len(part.columns) for part in parts)])
    values = np.concatenate([part.values for part in parts], dtype=np.float64)
    matrix = csr_matrix((values, (np.cumsum(used, dtype=np.int32) - 1)[found], starts))
    matrix.eliminate_zeros()
    return np.flatnonzero(used), matrix


def _head(matrix: Any, rows: list[_Row], wanted: tuple[bool | None, ...]) -> NDArray[np.float64]:
    """One head's weights, then its bias. Yes and no weigh the same in all."""
    from sklearn.linear_model import LogisticRegression

    known = [row for row, value in zip(rows, wanted, strict=True) if value is not None]
    yes = np.array([value for value in wanted if value is not None])
    weight = np.array([row.weight for row in known])
    weight *= weight.sum() / 2 / np.where(yes, weight[yes].sum(), weight[~yes].sum())
    head = LogisticRegression(C=10, solver="liblinear", dual=True, tol=0.01, random_state=0)
    head.fit(matrix[[row.number for row in known]], yes, sample_weight=weight)
    return np.append(head.coef_[0], head.intercept_)


def _targets(definition: Definition, answers: list[Labels]) -> dict[str, tuple[bool | None, ...]]:
    """What each head should say of each row; None where the row does not concern it."""
    names = sorted({name for answer in answers for name in definition.shape.fired(answer)})
    targets: dict[str, tuple[bool | None, ...]] = {
        name: tuple(name in answer for answer in answers) for name in names
    }
    if definition.shape.multi_label:
        targets[ANYTHING] = tuple(bool(definition.shape.fired(answer)) for answer in answers)
    if definition.shape.fallbacks and (ASK,) in answers and (ANSWER,) in answers:
        targets[ASK] = tuple(a == (ASK,) if a in ((ASK,), (ANSWER,)) else None for a in answers)
    return targets


def _subjects(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    # Far fewer directions than cases, so that a saved file holds no single case's embedding.
    count = min(_MOST_SUBJECTS, max(1, len(embeddings) // 8))
    directions = np.linalg.eigh(embeddings.T @ embeddings).eigenvectors
    return np.ascontiguousarray(directions[:, -count:].T, dtype=np.float32)
