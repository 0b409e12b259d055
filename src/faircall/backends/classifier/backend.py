"""The learned classifier as a Decider."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from faircall.backends.classifier.cascade import Fit
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.verdict import Verdict


@dataclass
class LearnedDecider:
    definition: Definition
    fit_for: Callable[[Case], Fit]

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        # The embedder releases the GIL, so in threads one server uses every core.
        return await asyncio.to_thread(self._verdict, case)

    def _verdict(self, case: Case) -> Verdict:
        return self.fit_for(case).classifier.verdict(self.definition, case)[0]
