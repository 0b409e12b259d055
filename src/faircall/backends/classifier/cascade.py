"""When the classifier may decide, and when it must pass a case on."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from faircall.backends.classifier.model import Classifier, Familiarity, verdict_from
from faircall.backends.classifier.training import group_keys
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.messages import Usage
from faircall.core.verdict import Verdict

_STRANGEST, _LEAST_SPELLING = 0.02, 0.65


def is_loss(definition: Definition, case: Case, verdict: Verdict) -> bool:
    """Whether a verdict on a labelled case is wrong in the way that `max_loss` bounds: for flags,
    in whether anything is flagged; for tools, in which are called; otherwise in any way."""
    accepted = [answer for answer in (case.expected, *case.also_ok) if answer is not None]
    return not any(definition.shape.same_effect(answer, verdict.answer) for answer in accepted)


class HeldOut(NamedTuple):
    """A case, as read by a fit that saw neither it nor its group."""

    case: Case
    verdict: Verdict
    familiarity: Familiarity


class Tuning(Struct, frozen=True):
    """What held-out cases showed, from which the thresholds for any tolerated loss follow."""

    count: int = 0
    group_size: float = 1.0
    least_familiar: Familiarity = (1.0, 1.0)
    bars: tuple[float, ...] = ()
    """The confidence of each mistake on a familiar case, highest first; then the lowest seen."""

    @classmethod
    def of(cls, definition: Definition, held: Sequence[HeldOut]) -> Self:
        if not held:
            return cls()
        low, usual = np.quantile([h.familiarity for h in held], [_STRANGEST, 0.5], axis=0)
        # A few cases in another language must not make that whole language familiar.
        least = np.maximum(low, usual * [0, _LEAST_SPELLING]).tolist()
        group_size = len(held) / len({group_keys(h.case)[-1] for h in held})
        tuning = cls(len(held), group_size, (least[0], least[1]))
        known = [
            (h.verdict.confidence or 0.0, is_loss(definition, h.case, h.verdict))
            for h in held
            if tuning.knows(h.familiarity)
        ]
        mistakes = sorted((confidence for confidence, wrong in known if wrong), reverse=True)
        return replace(tuning, bars=(*mistakes, min(known, default=(1.0,))[0]))

    def knows(self, familiarity: Familiarity) -> bool:
        return all(a >= b for a, b in zip(familiarity, self.least_familiar, strict=True))

    def bar(self, max_loss: float) -> float | None:
        """The confidence to exceed; None if the held-out cases are too few to bound the loss."""
        # Conformal risk control: assume that the next group is wrong, and still meet the bound.
        allowed = max_loss * (self.count + self.group_size) - self.group_size
        if allowed < -1e-9 or not self.bars:
            return None
        return float(np.interp(allowed, range(len(self.bars)), self.bars))

    def cases_needed(self, max_loss: float) -> int | None:
        return math.ceil(self.group_size * (1 / max_loss - 1) - 1e-9) if max_loss else None

    def trusts(
        self, definition: Definition, verdict: Verdict, familiarity: Familiarity, max_loss: float
    ) -> bool:
        shape = definition.shape
        if shape.multi_label and shape.blocking != {*shape.labels} and shape.fired(verdict.labels):
            return False  # Which label it is then matters, and the bound does not cover that.
        bar = self.bar(max_loss)
        return bar is not None and (verdict.confidence or 0.0) > bar and self.knows(familiarity)


class Fit(NamedTuple):
    classifier: Classifier
    tuning: Tuning

    def verdict(
        self, definition: Definition, case: Case, *, on_disk: bool
    ) -> tuple[Verdict, Familiarity]:
        reading = self.classifier.read(definition, case, on_disk=on_disk)
        verdict = verdict_from(definition, reading.chances)
        return replace(verdict, usage=Usage(cost=0.0), latency=reading.seconds), reading.familiarity
