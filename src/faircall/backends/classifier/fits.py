"""Where a fit comes from: a saved file, the cache, or held-out folds."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from faircall.backends.classifier.cascade import Fit, Tuning
from faircall.backends.classifier.features import Featuriser
from faircall.backends.classifier.fitting import RECIPE, Fitter
from faircall.backends.classifier.saved import purpose_of, read_classifier, write_classifier
from faircall.backends.classifier.training import (
    group_keys,
    is_background,
    require_trainable,
    target,
)
from faircall.backends.encoders.catalogue import identity
from faircall.core.case import Case, content_hash
from faircall.core.definition import Cascade, Definition
from faircall.core.errors import InputError
from faircall.providers.environment import cache_folder

SHIPPED = Path(__file__).parents[2] / "starters" / "fits"
"""The starters' fits, so that their guards start at once. `make fits` makes them."""
_CACHED_FITS = 50


class Source(NamedTuple):
    fit_for: Callable[[Case], Fit]
    max_loss: float
    notes: list[str]
    only: Fit | None = None
    """The fit, where every case gets the same."""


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
    return Source(lambda _: saved.fit, stated_loss(definition, saved.max_loss), notes, saved.fit)


def fit_name(definition: Definition, cases: Sequence[Case], encoder: str) -> str:
    """A file name that changes with anything that would change the fit."""
    targets = [(c.fingerprint, c.group, target(definition, c), is_background(c)) for c in cases]
    also_ok = [case.also_ok for case in cases]
    reading = (identity(encoder), Featuriser.of(definition, cases, encoder))
    return content_hash((RECIPE, reading, purpose_of(definition), targets, also_ok)) + ".json"


def from_all(definition: Definition, cases: Sequence[Case], encoder: str) -> Source:
    """A fit on every case, kept in the cache folder for the next process."""
    name = fit_name(definition, cases, encoder)
    try:
        folder = SHIPPED if (SHIPPED / name).exists() else cache_folder() / "learned"
        fit = read_classifier(folder / name, definition).fit
    except (OSError, InputError):
        fit = Fitter(definition, cases, encoder).fit()[0]
        # A read-only home folder costs time, and nothing else.
        with suppress(OSError, InputError):
            folder = cache_folder() / "learned"
            write_classifier(folder / name, definition, fit, len(cases), (), 0.0)
            newest = sorted(folder.glob("*.json"), key=lambda file: -file.stat().st_mtime)
            for old in newest[_CACHED_FITS:]:
                old.unlink()
    notes = [f"It was fitted on {len(cases):,} labelled cases."]
    return Source(lambda _: fit, stated_loss(definition), notes, fit)


def from_folds(definition: Definition, cases: Sequence[Case], encoder: str) -> Source:
    """Cross-validation. A case that is not among `cases` gets the fit that production uses."""
    require_trainable(definition, cases)
    seen = {key for case in cases for key in group_keys(case)}
    whole = cache(lambda: from_all(definition, cases, encoder))
    fitter, lock = cache(lambda: Fitter(definition, cases, encoder)), threading.Lock()

    def fit_for(case: Case) -> Fit:
        with lock:
            return (whole() if seen.isdisjoint(group_keys(case)) else fitter()).fit_for(case)

    note = (
        f"It learns from {len(cases):,} labelled cases, and each case is held out: "
        "scored by a fit that saw neither it nor its group."
    )
    return Source(fit_for, stated_loss(definition), [note])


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
