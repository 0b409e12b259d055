"""faircall learn"""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from faircall.backends.classifier.backend import ClassifierBackend
from faircall.backends.classifier.learning import learn
from faircall.backends.encoders.catalogue import DEFAULT, resolved
from faircall.cli import options as o
from faircall.cli.output import print_json, say
from faircall.cli.parameters import Option
from faircall.datasets.cases import load_cases
from faircall.definitions.starters import FOLDER as STARTERS
from faircall.evaluation.labelling import label_cases
from faircall.evaluation.runner import Settings
from faircall.pipeline.pipeline import cascade_backend
from faircall.providers.budget import Budget
from faircall.report.words import counted, inert, with_interval
from faircall.store.store import Store

_OUT = "The file to write. Default: NAME.learned.json."
_ENCODER = "small, base, large, a Hugging Face repository or a folder. Default: the definition's."
_LOSS = "The accuracy that a cascade may lose; 0.01 is one point."


def command(
    definition: o.Def,
    cases: o.CasesFile = None,
    column: o.Columns = None,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE", help=_OUT)] = None,
    model: o.Model = None,
    max_loss: Annotated[float | None, Option(metavar="X", help=_LOSS)] = None,
    encoder: Annotated[str | None, Option(metavar="NAME", help=_ENCODER)] = None,
    keep_test: Annotated[
        bool, Option("--keep-test", help="Keep the test split back, to evaluate the file on.")
    ] = False,
    concurrency: o.Concurrency = None,
    max_cost: o.MaxCost = None,
    as_json: o.Json = False,
) -> None:
    """The model labels any unlabelled cases."""
    decision = o.decision_from(definition, model)
    source = load_cases(decision, cases, o.pairs("--column", column))
    out = out or Path(f"{decision.name}.learned.json")
    if encoder:
        encoder = resolved(encoder, Path.cwd())
    else:
        first = cascade_backend(decision) or decision.backend
        encoder = first.encoder(decision) if isinstance(first, ClassifierBackend) else DEFAULT
    with Store() as store:
        budget = None if max_cost is None else Budget(max_cost=max_cost)
        settings = Settings(store, history=False, concurrency=concurrency, budget=budget)
        label = None if decision.backend.trainable else partial(label_cases, decision, settings)
        found = learn(
            decision,
            source,
            out,
            label,
            encoder=encoder,
            max_loss=max_loss,
            keep_test=keep_test,
            announce=say,
        )
    if as_json:
        print_json(msgspec.to_builtins(found))
    else:
        what = " of flagged or not" * decision.shape.by_sentence
        # A path in a definition starts at its folder. A starter's copy would be made here.
        is_here = out.is_absolute() or decision.folder == STARTERS
        named = out if is_here else os.path.relpath(out, decision.folder)
        lines = [
            f"Saved {out} ({out.stat().st_size / 1000:,.0f} kB), "
            f"fitted on {counted(found.count, 'case')}.",
            f"Held-out accuracy{what}: {with_interval(found.accuracy)}",
            f"Share that a cascade decides locally, at a loss of {found.max_loss:g}: "
            f"{with_interval(found.local_share)}",
            *found.notes,
            f"Use it alone with `model: learned/{named}`, or before a chat model with "
            f"`cascade: {{file: {named}}}`.",
        ]
        print(inert("\n".join(lines)))
    if found.error_count:
        say(f"Left out {counted(found.error_count, 'case')} for which the model gave no verdict.")
        raise SystemExit(3)
