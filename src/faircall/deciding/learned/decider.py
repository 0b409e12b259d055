"""The learned classifier as a Decider."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.verdict import Verdict
from faircall.deciding.learned.classifier import Classifier

_SHORT = 400


@dataclass
class LearnedDecider:
    definition: Definition
    classifier_for: Callable[[Case], Classifier]

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        classifier = self.classifier_for(case)
        if len(case.text) <= _SHORT:
            return classifier.verdict(self.definition, case)
        return await asyncio.to_thread(classifier.verdict, self.definition, case)
