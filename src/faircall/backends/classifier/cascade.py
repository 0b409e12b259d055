"""When the classifier may decide, and when it must pass a case on."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from faircall.backends.backend import Decider
from faircall.backends.classifier.model import Classifier, Familiarity
from faircall.backends.classifier.training import group_keys
from faircall.core.answers import agree, is_right
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.verdict import Verdict

LEARNED, MODEL = "learned", "model"
_STRANGEST = 0.02


def is_loss(definition: Definition, case: Case, verdict: Verdict) -> bool:
    """Whether a verdict on a labelled case is wrong in the way that `max_loss` bounds: for flags,
    in whether anything is flagged; for tools, in which are called; otherwise in any way."""
    if not definition.fires:
        return not is_right(definition, case, verdict.answer)
    given = definition.fired(verdict.labels)
    accepted = [definition.fired(a) for a in (case.expected, *case.also_ok) if isinstance(a, tuple)]
    if definition.shape == "flags":
        return all(bool(labels) != bool(given) for labels in accepted)
    return not any(agree(definition, labels, given) for labels in accepted)


class HeldOut(NamedTuple):
    """A case, as read by a fit that saw neither it nor its kin."""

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
        least = np.quantile([h.familiarity for h in held], _STRANGEST, axis=0).tolist()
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
        block = definition.guard.block
        only_some_block = block is not None and set(block) != set(definition.labels)
        if definition.shape == "flags" and only_some_block and verdict.labels:
            return False  # Which flag it is then matters, and the bound does not cover that.
        bar = self.bar(max_loss)
        return bar is not None and (verdict.confidence or 0.0) > bar and self.knows(familiarity)


class Fit(NamedTuple):
    classifier: Classifier
    tuning: Tuning


@dataclass
class CascadeDecider:
    """Implements Decider. If `model` fails, that is an error: an unsure verdict never stands in."""

    definition: Definition
    fit_for: Callable[[Case], Fit]
    max_loss: float
    model: Decider

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        # On the loop, the classifier would hold up the replies that other cases are waiting for.
        first, trusted = await asyncio.to_thread(self._read, case)
        if trusted:
            return replace(first, decided_by=LEARNED)
        second = await self.model(case, repeat)
        latency = 0.0 if second.timed is None else first.latency + second.latency
        return replace(second, decided_by=MODEL, latency=latency)

    def _read(self, case: Case) -> tuple[Verdict, bool]:
        classifier, tuning = self.fit_for(case)
        verdict, familiarity = classifier.verdict(self.definition, case)
        # The classifier reads no tool descriptions, so it cannot judge a case's own tools.
        usual = case.tools in (None, self.definition.tools)
        trusted = tuning.trusts(self.definition, verdict, familiarity, self.max_loss)
        return verdict, usual and trusted
