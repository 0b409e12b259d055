"""What a run will do, checked before any model is called."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from faircall.backends.classifier.training import training_cases
from faircall.core.case import Case
from faircall.core.errors import InputError, listing
from faircall.datasets.audit import audit
from faircall.datasets.cases import files_in
from faircall.datasets.selection import Selection
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import cascade_backend

_SHOWN = "the model sees them, or others of their group, as examples."
_FITTED_ON = (
    "the saved classifier was fitted on them, or on others of their group. "
    "`faircall learn --keep-test` keeps some back."
)


@dataclass
class Job:
    """Raises InputError for bad cases. `warnings` lists what is suspect but can be run."""

    decision: Decision
    source: Iterable[Case]
    selection: Selection = field(default_factory=Selection)
    repeat: int = 1
    scored: bool = True
    """Whether the verdicts are to be measured. If so, cases that the model knows are left out:
    its examples, and what a saved classifier was fitted on."""
    cross_validate: bool = False
    """Whether the classifier is trained on these cases too, and not only on the definition's."""

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise InputError("repeat must be at least 1.")
        if self.decision.require and self.scored:
            from faircall.metrics.gates import check_requirements

            check_requirements(self.decision)
        self.selection.check(lambda: self.source)
        examples = self.decision.examples if self.scored else ()
        self._shown = {key for case in examples for key in (case.fingerprint, case.cluster)}
        self._trained = cascade_backend(self.decision) or self.decision.backend
        found = audit(self.decision, self.cases())
        self.count = found.count
        self.follow_ups = found.expects_questions
        self.warnings = found.warnings if self.scored else []
        self.warnings += [f"Left out {n} of the cases: {why}" for why, n in self._left_out.items()]
        if not found.count:
            place = listing(self.files or ["the cases given"], "and")
            why = " after the filters" if self.selection != Selection() else ""
            raise InputError(
                f"No cases are left to run in {place}{why}. " + " ".join(self.warnings)
            )
        if self.scored and not found.labelled:
            self.warnings.append(
                'No case has an "expected" label, so agreement cannot be measured. If the labels '
                "are under another name, map it with `--column expected=NAME`."
            )

    @property
    def files(self) -> list[Path]:
        return files_in(self.source)

    @property
    def planned(self) -> int:
        return self.count * self.repeat

    def cases(self) -> Iterator[Case]:
        self._left_out = Counter[str]()
        for case in filter(self.selection, self.source):
            if self._shown and not self._shown.isdisjoint((case.fingerprint, case.cluster)):
                self._left_out[_SHOWN] += 1
            elif self.scored and self._trained.has_seen(self.decision, case):
                self._left_out[_FITTED_ON] += 1
            else:
                yield case

    def work(self) -> Iterator[tuple[int, Case, int]]:
        """Each trial to make: its position, its case and its repeat number."""
        trials = ((case, repeat) for case in self.cases() for repeat in range(self.repeat))
        return ((position, case, repeat) for position, (case, repeat) in enumerate(trials))

    def training_cases(self) -> Sequence[Case]:
        """What the classifier is trained on for this run."""
        keep_test = self.selection.split is not None
        return training_cases(
            self.decision, self.source, cross_validate=self.cross_validate, keep_test=keep_test
        )
