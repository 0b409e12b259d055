"""Where a learned decider's fit comes from: a saved file, the cache, or held-out folds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from faircall.core.case import Case, content_hash
from faircall.core.definition import Cascade, Definition
from faircall.core.errors import InputError
from faircall.deciding.learned.cascade import Fit, Tuning
from faircall.deciding.learned.fitting import RECIPE, Fitter
from faircall.deciding.learned.teachers import lesson
from faircall.files.classifiers import Saved, purpose_of, read_classifier, write_classifier
from faircall.models.environment import cache_folder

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


def from_all(definition: Definition, teachers: Sequence[Case]) -> Source:
    """A fit on every teacher, kept in the cache folder for the next process."""
    taught = [(case.fingerprint, case.group, lesson(definition, case)) for case in teachers]
    also_ok = [case.also_ok for case in teachers]
    name = content_hash((RECIPE, purpose_of(definition), taught, also_ok)) + ".json"
    if saved := _cached(name, definition):
        fit = saved.fit
    else:
        fit = Fitter(definition, teachers).fit()[0]
        # A read-only home folder costs time, and nothing else.
        with suppress(OSError, InputError):
            folder = cache_folder() / "learned"
            write_classifier(folder / name, definition, fit, len(teachers), (), 0.0)
            newest = sorted(folder.glob("*.json"), key=lambda file: -file.stat().st_mtime)
            for old in newest[_CACHED_FITS:]:
                old.unlink()
    notes = [f"It was fitted on {len(teachers):,} labelled cases."]
    return _fixed(definition, fit, stated_loss(definition), notes)


def from_folds(definition: Definition, teachers: Sequence[Case]) -> Source:
    note = (
        f"It learns from {len(teachers):,} labelled cases, and each case is held out: "
        "scored by a fit that saw neither it nor its group."
    )
    return Source(Fitter(definition, teachers).fit_for, stated_loss(definition), [note])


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
