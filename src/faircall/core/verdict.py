"""What deciding one case gives: a verdict or a failure, never a mix."""

from typing import NoReturn

from msgspec import Struct

from faircall.core.case import Answer, Case, Labels
from faircall.core.messages import ToolCall, Usage

LEARNED, MODEL = "learned", "model"
"""The stages of a cascade, as `decided_by` names them."""


class Verdict(Struct, frozen=True, kw_only=True, omit_defaults=True):
    labels: Labels = ()
    """The choice, the flags raised or the tools called; for a scale, the score as text. A reply
    without a call is "ask" or "answer" once checked for a follow-up question, and else empty."""
    score: int | None = None
    reason: str | None = None
    probabilities: dict[str, float] | None = None
    """By label. They sum to 1, except for flags, which each have their own."""
    mean: float | None = None
    """The probability-weighted score."""
    confidence: float | None = None
    """The probability of the verdict given; for flags, of whether anything fired."""
    extras: dict[str, bool] = {}
    tool_calls: tuple[ToolCall, ...] = ()
    argument_score: int | None = None
    argument_reason: str | None = None
    reply: str = ""
    """The model's own text."""
    model_version: str | None = None
    """The model that the provider's reply names, such as the dated snapshot behind an alias."""
    usage: Usage = Usage()
    latency: float = 0.0
    """Seconds that the call took, also when it now comes from the cache; 0 if it was not timed."""
    cached: bool = False
    decided_by: str | None = None
    """In a cascade, which stage decided."""

    @property
    def answer(self) -> Answer:
        return self.labels if self.score is None else self.score

    @property
    def timed(self) -> float | None:
        """The latency, or None where it is unknown, as for a reply from a batch."""
        return self.latency or None

    def __bool__(self) -> NoReturn:
        raise TypeError("A Verdict is neither true nor false. Look at its .labels or .score.")


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why a case has no verdict."""

    kind: str
    message: str
    reply: str | None = None


class Trial(Struct, frozen=True, omit_defaults=True):
    """One case, decided once. Exactly one of `verdict` and `error` is set."""

    case: Case
    verdict: Verdict | None = None
    error: Failure | None = None
    repeat: int = 0
