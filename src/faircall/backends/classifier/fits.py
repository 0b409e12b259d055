"""Where a learned decider's fit comes from: a saved file, the cache, or held-out folds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from faircall.backends.classifier.cascade import Fit, Tuning
from faircall.backends.classifier.fitting import RECIPE, Fitter
from faircall.backends.classifier.saved import Saved, purpose_of, read_classifier, write_classifier
from faircall.backends.classifier.training import target
from faircall.core.case import Case, content_hash
from faircall.core.definition import Cascade, Definition
from faircall.core.errors import InputError
from faircall.providers.environment import cache_folder

_CACHED_FITS = 50


class Source(NamedTuple):
    fit_for: Callable[[Case], Fit]
    max_loss: float
    notes: list[str]


def stated_loss(definition: Definition, default: float = Cascade().max_loss) -> float:
    """The definition's `cascade.max_loss`, if it is written there."""
    written = definition.document.get("cascade") or {}
    return definition.cascade.max_loss if definition.cascade and "max_loss" in written else default


def from_file(definition: Definition, path: Path) -> Source:
    saved = read_classifier(path, definition)
    notes = [f"{path.name} was fitted on {saved.count:,} cases."]
    if saved.reworded:
        notes.append(
            f"The wording of {definition.name} has changed since {path.name} was fitted. "
            "If its meaning has too, run `faircall learn` again."
        )
    return _fixed(definition, saved.fit, stated_loss(definition, saved.max_loss), notes)


def from_all(definition: Definition, training_cases: Sequence[Case]) -> Source:
    """A fit on every teacher, kept in the cache folder for the next process."""
    taught = [(case.fingerprint, case.group, target(definition, case)) for case in training_cases]
    also_ok = [case.also_ok for case in training_cases]
    name = content_hash((RECIPE, purpose_of(definition), taught, also_ok)) + ".json"
    if saved := _cached(name, definition):
        fit = saved.fit
    else:
        fit = Fitter(definition, training_cases).fit()[0]
        # A read-only home folder costs time, and nothing else.
        with suppress(OSError, InputError):
            folder = cache_folder() / "learned"
            write_classifier(folder / name, definition, fit, len(training_cases), (), 0.0)
            newest = sorted(folder.glob("*.json"), key=lambda file: -file.stat().st_mtime)
            for old in newest[_CACHED_FITS:]:
                old.unlink()
    notes = [f"It was fitted on {len(training_cases):,} labelled cases."]
    return _fixed(definition, fit, stated_loss(definition), notes)


def from_folds(definition: Definition, training_cases: Sequence[Case]) -> Source:
    note = (
        f"It learns from {len(training_cases):,} labelled cases, and each case is held out: "
        "scored by a fit that saw neither it nor its group."
    )
    return Source(Fitter(definition, training_cases).fit_for, stated_loss(definition), [note])


def too_few(tuning: Tuning, max_loss: float) -> list[str]:
    """A note, if a cascade would have to pass on every case."""
    if tuning.bar(max_loss) is not None:
        return []
    needed = tuning.cases_needed(max_loss)
    more = f"Give it at least {needed:,}, or raise" if needed else "Raise"
    return [
        f"{tuning.count:,} held-out cases cannot show a loss of at most {max_loss:g}, so a "
        f"cascade passes every case on. {more} `max_loss`."
    ]


def _cached(name: str, definition: Definition) -> Saved | None:
    try:
        return read_classifier(cache_folder() / "learned" / name, definition)
    except (OSError, InputError):
        return None


def _fixed(definition: Definition, fit: Fit, max_loss: float, notes: list[str]) -> Source:
    if definition.cascade and definition.model.provider != "learned":
        notes += too_few(fit.tuning, max_loss)
    return Source(lambda _: fit, max_loss, notes)
