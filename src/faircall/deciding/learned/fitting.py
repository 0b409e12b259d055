"""Fit the classifier, and keep each case away from the classifier that scores it."""

from collections.abc import Iterable, Sequence

import numpy as np

from faircall.core.case import Case, Labels, position
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import InputError
from faircall.deciding.learned.classifier import ANYTHING, Classifier
from faircall.deciding.learned.features import context_text, pieces, remembered_vector

_FOLDS = 5
_FEWEST_CASES = 10


def _labels(case: Case) -> Labels:
    assert case.expected is not None
    return case.expected if isinstance(case.expected, tuple) else (str(round(case.expected)),)


def can_teach(definition: Definition, cases: Sequence[Case]) -> bool:
    """Whether labelled `cases` are enough, and varied enough, to fit on."""
    if definition.fires:
        kinds: set[object] = {bool(definition.fired(_labels(case))) for case in cases}
    else:
        kinds = {_labels(case) for case in cases}
    return len(cases) >= _FEWEST_CASES and len(kinds) > 1


def require_teachers(definition: Definition, cases: Sequence[Case]) -> None:
    if not can_teach(definition, cases):
        raise InputError(
            f"The learned model needs at least {_FEWEST_CASES} labelled cases to fit on, with "
            f"more than one outcome among them; {definition.name} leaves it {len(cases)}. "
            "Label more cases, or use a chat model such as `--model local`."
        )


def fit(definition: Definition, cases: Sequence[Case]) -> Classifier:
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression

    require_teachers(definition, cases)
    rows = [(remembered_vector(c.text, context_text(c)), _labels(c)) for c in cases]
    if definition.shape == "flags":
        # Every part of a clean text is clean. Which part of a flagged text is at fault is unknown.
        clean = [piece for case in cases if not case.expected for piece in pieces(case.text)]
        rows += [(remembered_vector(piece), ()) for piece in clean]
    columns, compact = np.unique(np.concatenate([v.columns for v, _ in rows]), return_inverse=True)
    starts = np.cumsum([0, *(len(v.columns) for v, _ in rows)])
    values = np.concatenate([v.values for v, _ in rows]).astype(np.float64)
    matrix = csr_matrix((values, compact, starts))
    matrix.eliminate_zeros()
    targets = _targets(definition, [labels for _, labels in rows])
    weights = np.zeros((len(columns), len(targets)), dtype=np.float32)
    bias = np.zeros(len(targets), dtype=np.float32)
    for index, wanted in enumerate(targets.values()):
        known = [n for n, value in enumerate(wanted) if value is not None]
        head = LogisticRegression(C=10, class_weight="balanced", solver="liblinear", random_state=0)
        head.fit(matrix[known], [wanted[n] for n in known])
        weights[:, index], bias[index] = head.coef_[0], head.intercept_[0]
    return Classifier(tuple(targets), columns, weights, bias)


def _targets(definition: Definition, answers: list[Labels]) -> dict[str, list[bool | None]]:
    """What each head should say of each row; None where the row does not concern it."""
    names = sorted({name for answer in answers for name in definition.fired(answer)})
    targets: dict[str, list[bool | None]] = {
        name: [name in answer for answer in answers] for name in names
    }
    if definition.fires:
        targets[ANYTHING] = [bool(definition.fired(answer)) for answer in answers]
    if definition.shape == "tools" and (ASK,) in answers and (ANSWER,) in answers:
        targets[ASK] = [a == (ASK,) if a in ((ASK,), (ANSWER,)) else None for a in answers]
    return targets


class CrossFitted:
    """Gives each case a classifier fitted on neither it, its duplicates nor its group."""

    def __init__(self, definition: Definition, cases: Sequence[Case]) -> None:
        require_teachers(definition, cases)
        self._definition = definition
        self._cases = cases
        self._folds = _deal(cases)
        self._fitted: dict[frozenset[int], Classifier] = {}

    def classifier_for(self, case: Case) -> Classifier:
        keys = (case.cluster, case.fingerprint)
        barred = frozenset(self._folds[key] for key in keys if key in self._folds)
        if barred not in self._fitted:
            rest = [c for c in self._cases if self._folds[c.cluster] not in barred]
            self._fitted[barred] = fit(self._definition, rest)
        return self._fitted[barred]


def _deal(cases: Iterable[Case]) -> dict[str, int]:
    """The fold of each group and each text. Groups that share a text share a fold."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for case in cases:
        first, second = sorted((root(case.cluster), root(case.fingerprint)))
        parent[second] = first
    roots = sorted({root(key) for key in list(parent)}, key=lambda key: position(key, b"fold"))
    folds = {key: index % _FOLDS for index, key in enumerate(roots)}
    return {key: folds[root(key)] for key in list(parent)}
