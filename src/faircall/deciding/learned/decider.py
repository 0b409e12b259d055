"""The learned classifier as a Decider."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.verdict import Verdict
from faircall.deciding.learned.cascade import Fit
from faircall.deciding.learned.features import context_text

_SHORT = 400


@dataclass
class LearnedDecider:
    definition: Definition
    fit_for: Callable[[Case], Fit]

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        if len(case.text) + len(context_text(case)) <= _SHORT:
            return self._verdict(case)
        return await asyncio.to_thread(self._verdict, case)

    def _verdict(self, case: Case) -> Verdict:
        return self.fit_for(case).classifier.verdict(self.definition, case)[0]
