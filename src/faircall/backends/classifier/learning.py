"""Fit the learned classifier for production, and save it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from faircall.backends.classifier.cascade import is_loss
from faircall.backends.classifier.fits import stated_loss, too_few
from faircall.backends.classifier.fitting import Fitter
from faircall.backends.classifier.saved import check_replaceable, write_classifier
from faircall.backends.classifier.training import MOST_TRAINING_CASES, group_keys, require_covered
from faircall.backends.encoders.encoder import load_encoder
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.metrics.quality import Metric, share


class Learned(Struct):
    file: str
    count: int
    """Cases fitted on, of which the model labelled `model_labelled_count`."""
    model_labelled_count: int
    error_count: int
    """Unlabelled cases left out because the model gave no verdict."""
    max_loss: float
    accuracy: Metric
    """On held-out folds; for flags, of whether anything is flagged."""
    local_share: Metric
    """What a cascade would decide locally, on the held-out folds that set its thresholds."""
    notes: list[str]


def learn(
    definition: Definition,
    source: Iterable[Case],
    out: Path,
    label: Callable[[Sequence[Case]], list[Case]] | None,
    *,
    encoder: str,
    max_loss: float | None = None,
    keep_test: bool = False,
    announce: Callable[[str], None] = lambda _: None,
) -> Learned:
    """Fit on the examples and `source`, and write `out`. `label` gives the unlabelled cases
    a model's verdicts; it is None where the classifier is the only model. Cases marked `split:
    test` are never used; with `keep_test`, nor are those that fall in that split by hash."""
    max_loss = stated_loss(definition) if max_loss is None else max_loss
    if not 0 <= max_loss < 1:
        raise InputError("--max-loss is a share from 0 to below 1: one point of accuracy is 0.01.")
    if definition.extras:
        raise InputError(f"{definition.name} has extras, which the learned model cannot give.")
    check_replaceable(out)
    usable = (c for c in source if (c.assigned_split if keep_test else c.split) != "test")
    cases = list(islice(usable, MOST_TRAINING_CASES + 1))
    if len(cases) > MOST_TRAINING_CASES:
        raise InputError(f"There are over {MOST_TRAINING_CASES:,} cases to fit on. Give a sample.")
    unlabelled = [case for case in cases if case.expected is None]
    by_model: list[Case] = []
    notes = []
    if unlabelled and label is None:
        announce(f"Left out {len(unlabelled):,} unlabelled cases. `--model M` has M label them.")
        unlabelled = []
    elif unlabelled and label:
        load_encoder(encoder)  # One that cannot be used must fail before any call is paid for.
        announce(f"Asking {definition.model.name} to label {len(unlabelled):,} cases.")
        by_model = label(unlabelled)
        notes.append("The figures count the model's verdicts as right.")
    training = [*definition.examples, *(c for c in cases if c.expected is not None), *by_model]
    if label is None:
        require_covered(definition, training)
    fit, held = Fitter(definition, training, encoder).fit()
    seen = (key for case in training for key in group_keys(case))
    write_classifier(out, definition, fit, len(training), seen, max_loss)
    return Learned(
        file=str(out),
        count=len(training),
        model_labelled_count=len(by_model),
        error_count=len(unlabelled) - len(by_model),
        max_loss=max_loss,
        accuracy=share((h.case, not is_loss(definition, h.case, h.verdict)) for h in held),
        local_share=share(
            (h.case, fit.tuning.trusts(definition, h.verdict, h.familiarity, max_loss))
            for h in held
        ),
        notes=notes + too_few(fit.tuning, max_loss),
    )
