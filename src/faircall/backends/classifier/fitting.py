"""Fit the classifier, and keep each case away from the fit that scores it."""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from faircall.backends.classifier.cascade import Fit, HeldOut, Tuning
from faircall.backends.classifier.features import Featuriser
from faircall.backends.classifier.heads import Example, fit_heads
from faircall.backends.classifier.model import verdict_from
from faircall.backends.classifier.training import (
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

RECIPE = 3
"""Raise this with any change to how a fit is made, so that cached fits are made again."""

_MOST_PASSAGES = 100
Folds = frozenset[int]


class Fitter:
    """Fits on labelled cases, less some folds. Raises InputError if they are too few."""

    def __init__(self, definition: Definition, cases: Sequence[Case], encoder: str) -> None:
        require_trainable(definition, cases)
        self._definition = definition
        self._featuriser = Featuriser.of(definition, cases, encoder)
        self._folds = assign_folds(definition, cases)
        read = self._featuriser(definition, cases, on_disk=True, most_passages=_MOST_PASSAGES)
        self._examples = [
            (
                case,
                Example(
                    features,
                    target(definition, case),
                    outcome(definition, case),
                    self._folds[group_keys(case)[0]],
                    is_background(case),
                ),
            )
            for case, features in zip(cases, read, strict=True)
        ]
        self._fits: dict[Folds, Fit] = {}

    def fit_for(self, case: Case) -> Fit:
        """A fit that was neither fitted nor tuned on `case`, its duplicates or its group."""
        barred = frozenset(self._folds[key] for key in group_keys(case) if key in self._folds)
        if barred not in self._fits:
            self._fits[barred] = self.fit(barred)[0]
        return self._fits[barred]

    def fit(self, barred: Folds = frozenset()) -> tuple[Fit, list[HeldOut]]:
        """The fit, and the held-out verdicts that it was tuned on."""
        definition = self._definition
        rest = [(case, example) for case, example in self._examples if example.fold not in barred]
        if not varied(definition, [case for case, _ in rest]):
            raise InputError(
                f"The learned model cannot hold out the cases of {definition.name}: without one "
                "case and its group, only one outcome is left to fit on. Add cases of the rarer "
                "outcome, in groups of their own, or use a chat model such as `--model local`."
            )
        # The matrices are small, and on a busy machine waiting threads cost more than the work.
        with threadpool_limits(1, "blas"):
            classifier, readings = fit_heads(definition, self._featuriser, [e for _, e in rest])
        held = [
            HeldOut(rest[number][0], verdict_from(definition, reading.chances), reading.familiarity)
            for number, reading in readings.items()
        ]
        return Fit(classifier, Tuning.of(definition, held)), held
