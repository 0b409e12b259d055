"""Fit and calibrate the classifier, and keep each case away from the fit that scores it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faircall.backends.classifier.cascade import Fit, HeldOut, Tuning
from faircall.backends.classifier.features import remembered_vector, vectors
from faircall.backends.classifier.heads import Example, fit_heads
from faircall.backends.classifier.model import ANYTHING, Classifier, Reading, verdict_from
from faircall.backends.classifier.training import (
    FOLDS,
    assign_folds,
    group_keys,
    is_background,
    outcome,
    require_trainable,
    target,
    varied,
)
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError

RECIPE = 1
"""Raise this with any change to how a fit is made, so that cached fits are made again."""

_BACKGROUND_WEIGHT = 0.2
Folds = frozenset[int]


class Fitter:
    """Fits on labelled cases, less some folds. Raises InputError if they are too few."""

    def __init__(self, definition: Definition, cases: Sequence[Case]) -> None:
        require_trainable(definition, cases)
        self._definition = definition
        self._folds = assign_folds(definition, cases)
        self._assigned = [
            (
                self._folds[group_keys(case)[0]],
                case,
                Example(
                    vectors(definition, case, remembered_vector),
                    target(definition, case),
                    _BACKGROUND_WEIGHT if is_background(case) else 1.0,
                ),
            )
            for case in cases
        ]
        self._trial_fits: dict[Folds, Classifier | None] = {}
        self._fits: dict[Folds, Fit] = {}

    def fit_for(self, case: Case) -> Fit:
        """A fit that was neither fitted nor tuned on `case`, its duplicates or its group."""
        barred = frozenset(self._folds[key] for key in group_keys(case) if key in self._folds)
        if barred not in self._fits:
            self._fits[barred] = self.fit(barred)[0]
        return self._fits[barred]

    def fit(self, barred: Folds = frozenset()) -> tuple[Fit, list[HeldOut]]:
        """The fit, and the held-out verdicts that it was tuned on."""
        import sklearn.linear_model  # noqa: F401 (The limit reaches only loaded libraries.)
        from threadpoolctl import threadpool_limits

        # The matrices are small, and waiting threads cost more than the work does.
        with threadpool_limits(1, "blas"):
            return self._fit(barred)

    def _fit(self, barred: Folds) -> tuple[Fit, list[HeldOut]]:
        definition = self._definition
        if (classifier := self._heads(barred)) is None:
            raise InputError(
                f"The learned model cannot hold out the cases of {definition.name}: without one "
                "case and its group, only one outcome is left to fit on. Add cases of the rarer "
                "outcome, in groups of their own, or use a chat model such as `--model local`."
            )
        readings = self._held_out(barred)
        if definition.shape.multi_label and varied(definition, [case for case, _ in readings]):
            slope, shift = _calibration(
                [reading.scores[ANYTHING] for _, reading in readings],
                [bool(outcome(definition, case)) for case, _ in readings],
            )
            gate = classifier.heads.index(ANYTHING)
            classifier.weights[:, gate] *= slope
            classifier.bias[gate] = classifier.bias[gate] * slope + shift
            for _, reading in readings:
                reading.scores[ANYTHING] = reading.scores[ANYTHING] * slope + shift
        held = [
            HeldOut(case, verdict_from(definition, reading.scores), reading.familiarity)
            for case, reading in readings
        ]
        # Files hold half precision, and a saved fit must decide exactly as a fresh one does.
        weights, bias, subjects = (
            values.astype(np.float16).astype(np.float32)
            for values in (classifier.weights, classifier.bias, classifier.subjects)
        )
        rounded = replace(classifier, weights=weights, bias=bias, subjects=subjects)
        return Fit(rounded, Tuning.of(definition, held)), held

    def _heads(self, barred: Folds, *, gate_only: bool = False) -> Classifier | None:
        rest = [(case, example) for fold, case, example in self._assigned if fold not in barred]
        if not varied(self._definition, [case for case, _ in rest]):
            return None
        return fit_heads(self._definition, [example for _, example in rest], gate_only=gate_only)

    def _held_out(self, barred: Folds) -> list[tuple[Case, Reading]]:
        readings = []
        for held in sorted(set(range(FOLDS)) - barred):
            if (without := barred | {held}) not in self._trial_fits:
                gate_only = self._definition.shape.by_sentence
                self._trial_fits[without] = self._heads(without, gate_only=gate_only)
            if (classifier := self._trial_fits[without]) is not None:
                readings += [
                    (case, classifier.read(example.parts))
                    for fold, case, example in self._assigned
                    if fold == held and not is_background(case)
                ]
        return readings


def _calibration(scores: list[float], fired: list[bool]) -> tuple[float, float]:
    """The slope and shift that make the gate's held-out scores into log-odds.

    A text scores as its worst part does, which pushes clean texts up; this takes that back.
    """
    from scipy.optimize import minimize

    score, yes = np.array(scores), np.array(fired)
    # Lean from the cases' own mix, which is seldom that of real traffic, towards an even one.
    weight = np.where(yes, yes.mean(), 1 - yes.mean()) ** -0.25
    weight /= weight.mean()

    def cost(line: Sequence[float]) -> float:
        misfit = np.logaddexp(0, np.where(yes, -1, 1) * (line[0] * score + line[1]))
        # A few cases should move the gate only a little.
        return float(weight @ misfit + (line[0] - 1) ** 2 + line[1] ** 2)

    slope, shift = minimize(cost, [1.0, 0.0], bounds=[(0.25, 4), (None, None)]).x
    return float(slope), float(shift)
