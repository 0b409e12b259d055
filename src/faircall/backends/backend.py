"""The seams of deciding."""

from typing import Protocol

from faircall.core.case import Case
from faircall.core.verdict import Verdict


class Decider(Protocol):
    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        """Decide one case, or raise DecisionError. Each `repeat` is a fresh sample."""


class Cache(Protocol):
    """Holds only replies that could be read, so that a re-run tries the others again."""

    def get(self, key: str) -> Verdict | None: ...

    def put(self, key: str, verdict: Verdict) -> None: ...
