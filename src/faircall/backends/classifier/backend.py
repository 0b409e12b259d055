"""`learned`, alone or as the first stage of a cascade. numpy is loaded only when it is opened."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from faircall.backends.backend import Backend, Decider, Services
from faircall.backends.classifier.training import group_keys, own_training_cases, require_covered
from faircall.backends.encoders.catalogue import DEFAULT, KINDS, SIZES, is_repository, resolved
from faircall.core.case import Case
from faircall.core.definition import Cascade, Definition, ModelSpec
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Verdict

if TYPE_CHECKING:
    from faircall.backends.classifier.fits import Source

# An embedding is an average, which padding would dilute.
_INPUT_LIMIT = 500


class ClassifierBackend(Backend):
    remote = False
    trainable = True
    concurrency = min(os.cpu_count() or 1, 16)

    def __init__(self, spec: ModelSpec, cascade: Cascade | None = None) -> None:
        """A `cascade` says whether the name is of a file or of an encoder."""
        self._cascade = cascade
        self.file = None if spec.id in ("", *SIZES) else spec.id
        self._id = spec.id
        self._seen: frozenset[str] | None = None

    def saved_file(self, definition: Definition) -> Path | None:
        """The saved classifier that the name means, unless it means an encoder."""
        if self._cascade:
            return definition.folder / self._cascade.file if self._cascade.file else None
        if self.file is None or os.path.isdir(path := definition.folder / self.file):
            return None
        if os.path.exists(path) or path.suffix == ".json":
            return path
        if is_repository(self.file):
            return None
        raise InputError(
            f"learned/{self.file} names no encoder, and there is no file {path}. "
            f"After learned/, put a saved classifier, or {KINDS}."
        )

    def encoder(self, definition: Definition) -> str:
        """What a new fit reads with: the encoder that is named, or else the saved file's."""
        named = self._cascade and self._cascade.encoder
        if not named and (file := self.saved_file(definition)):
            from faircall.backends.classifier.saved import encoder_of

            return resolved(encoder_of(file) or DEFAULT, file.parent)
        return resolved(named or self._id or DEFAULT, definition.folder)

    def input_limit(self, definition: Definition, case: Case) -> int | None:
        return None if definition.shape.by_sentence else _INPUT_LIMIT

    def has_seen(self, definition: Definition, case: Case) -> bool:
        if self._seen is None and (file := self.saved_file(definition)):
            from faircall.backends.classifier.saved import read_classifier

            self._seen = read_classifier(file, definition).seen
        return self._seen is not None and not self._seen.isdisjoint(group_keys(case))

    def open(self, definition: Definition, services: Services) -> Decider:
        fit_for = self._source(definition, services, alone=True).fit_for

        def verdict(case: Case) -> Verdict:
            return fit_for(case).verdict(definition, case, on_disk=bool(services.training))[0]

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
            classifier, tuning = fit = source.fit_for(case)
            verdict, familiarity = fit.verdict(definition, case, on_disk=bool(services.training))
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

        if definition.extras:
            raise InputError(f"{definition.name} has extras, which the learned model cannot give.")
        if file := self.saved_file(definition):
            source = fits.from_file(definition, file)
        else:
            cases = services.training() if services.training else own_training_cases(definition)
            make = fits.from_folds if services.training else fits.from_all
            source = make(definition, cases, self.encoder(definition))
            if alone:
                require_covered(definition, cases)
        notes = ["This classifier ignores instructions."] * (self._id in ("", "small", "base"))
        notes += source.notes
        if source.only and (missing := definition.shape.uncovered(source.only.classifier.heads)):
            then = "it never gives that" if alone else "the model decides every case"
            notes.append(f"No case was labelled {listing(missing[:5])}, so {then}.")
        elif source.only and not alone:
            notes += fits.too_few(source.only.tuning, source.max_loss)
        services.notes.append(" ".join(notes))
        if source.only and not services.dry_run:
            source.only.classifier.load()
        return source
