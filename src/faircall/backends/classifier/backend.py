"""`learned`, alone or as the first stage of a cascade. numpy is loaded only when it is opened."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from faircall.backends.backend import Backend, Decider, Services
from faircall.backends.classifier.training import group_keys, own_training_cases, require_covered
from faircall.core.case import Case
from faircall.core.definition import Definition, ModelSpec
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Verdict

if TYPE_CHECKING:
    from faircall.backends.classifier.fits import Source

# An embedding is an average, which padding would dilute.
_INPUT_LIMIT = 500


class ClassifierBackend(Backend):
    remote = False
    trainable = True
    concurrency = 1

    def __init__(self, spec: ModelSpec) -> None:
        self.file = spec.id or None
        self._seen: frozenset[str] | None = None

    def input_limit(self, definition: Definition, case: Case) -> int | None:
        return None if definition.shape.by_sentence else _INPUT_LIMIT

    def has_seen(self, definition: Definition, case: Case) -> bool:
        if self.file is None:
            return False
        if self._seen is None:
            from faircall.backends.classifier.saved import read_classifier

            self._seen = read_classifier(definition.folder / self.file, definition).seen
        return not self._seen.isdisjoint(group_keys(case))

    def open(self, definition: Definition, services: Services) -> Decider:
        fit_for = self._source(definition, services, alone=True).fit_for

        def verdict(case: Case) -> Verdict:
            return fit_for(case).classifier.verdict(definition, case)[0]

        async def decide(case: Case, repeat: int = 0) -> Verdict:
            # The encoder releases the GIL, so in threads one server uses every core.
            return await asyncio.to_thread(verdict, case)

        return decide

    def open_cascade(
        self, definition: Definition, services: Services
    ) -> Callable[[Case], tuple[Verdict, bool]]:
        """A blocking function that gives a case's verdict, and whether it can be trusted."""
        source, shape = self._source(definition, services, alone=False), definition.shape

        def read(case: Case) -> tuple[Verdict, bool]:
            classifier, tuning = source.fit_for(case)
            verdict, familiarity = classifier.verdict(definition, case)
            limit = self.input_limit(definition, case) if shape.blocking else None
            return verdict, (
                # It reads no tool descriptions, so it cannot judge a case's own tools.
                case.tools in (None, shape.tools)
                and (limit is None or max(map(len, case.inputs.values())) <= limit)
                and not shape.uncovered(classifier.heads)
                and tuning.trusts(definition, verdict, familiarity, source.max_loss)
            )

        return read

    def _source(self, definition: Definition, services: Services, *, alone: bool) -> "Source":
        from faircall.backends.classifier import fits
        from faircall.backends.classifier.encoder import embedder

        if definition.extras:
            raise InputError(f"{definition.name} has extras, which the learned model cannot give.")
        if self.file:
            source = fits.from_file(definition, definition.folder / self.file)
        else:
            cases = services.training() if services.training else own_training_cases(definition)
            source = (fits.from_folds if services.training else fits.from_all)(definition, cases)
            if alone:
                require_covered(definition, cases)
        notes = ["The learned model ignores instructions.", *source.notes]
        if source.only and (missing := definition.shape.uncovered(source.only.classifier.heads)):
            then = "it never gives that" if alone else "the model decides every case"
            notes.append(f"No case was labelled {listing(missing[:5])}, so {then}.")
        elif source.only and not alone:
            notes += fits.too_few(source.only.tuning, source.max_loss)
        services.notes.append(" ".join(notes))
        if services.warm:
            embedder()
        return source
