"""Evaluate a decision, and open the runs that were stored."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from faircall.backends.registry import is_registered
from faircall.core.errors import check_options
from faircall.core.loop import wait_for
from faircall.datasets.cases import Cases, load_cases
from faircall.datasets.selection import Selection
from faircall.definitions.loading import build
from faircall.evaluation.engines import choose_engine
from faircall.evaluation.job import Job
from faircall.evaluation.run import Run, StoredTrials
from faircall.evaluation.runner import Settings, execute
from faircall.pipeline.decision import Decision, load
from faircall.providers.budget import Budget
from faircall.store.store import RunHeader, Store


class Options(TypedDict, total=False):
    columns: Mapping[str, str]
    """Our field names, mapped to the file's."""
    split: str | None
    where: str | Sequence[str]
    """Conditions such as "category=travel" or "score>=3"."""
    since: str | None
    until: str | None
    repeat: int
    cross_validate: bool
    """Train the classifier on `cases` too, each case held out from the fit that scores it."""
    concurrency: int | None
    """The most calls at once. By default it adapts."""
    store: Store | str | Path | None
    """Where to keep the run and cache its replies. By default nothing is written."""
    cache: bool
    max_cost: float | None
    """A hard limit, in US dollars."""
    batch: bool
    """Use the provider's batch API: half price, within 24 hours. Needs a store."""
    ray: str | None
    """The address of a Ray cluster to spread the work over."""


def evaluate(
    decision: Decision | str | Path, cases: Cases | None = None, **options: Unpack[Options]
) -> Run:
    """Run `decision` over `cases` (default: its own). A case without a verdict is counted as an
    error in the run; only bad input raises."""
    return wait_for(aevaluate(decision, cases, **options))


async def aevaluate(
    decision: Decision | str | Path, cases: Cases | None = None, **options: Unpack[Options]
) -> Run:
    """As `evaluate`, for async code."""
    check_options("evaluate", options, Options)
    loaded = decision if isinstance(decision, Decision) else load(decision)
    where = options.get("where", ())
    selection = Selection(
        options.get("split"),
        [where] if isinstance(where, str) else where,
        options.get("since"),
        options.get("until"),
    )
    source = load_cases(loaded, cases, options.get("columns"))
    repeat, cross = options.get("repeat", 1), options.get("cross_validate", False)
    job = await asyncio.to_thread(Job, loaded, source, selection, repeat, cross_validate=cross)
    limit = options.get("max_cost")
    store = as_store(options.get("store"))
    settings = Settings(
        store=store,
        engine=choose_engine(options.get("batch", False), options.get("ray"), store),
        cache=options.get("cache", True),
        concurrency=options.get("concurrency"),
        budget=None if limit is None else Budget(max_cost=limit),
    )
    return await execute(job, settings)


def as_store(store: Store | str | Path | None) -> Store | None:
    return Store(store) if isinstance(store, str | Path) else store


def decision_of(header: RunHeader) -> Decision:
    """The definition exactly as it was when the run was made."""
    path = Path(header.path) if header.path else None
    document = header.document
    if not is_registered(prefix := header.model.partition("/")[0]):
        # The backend's package is gone. Its runs still open, like those of a function that is gone.
        document = document | {"model": f"python/{prefix}:uninstalled"}
    return build(Decision, document, name=header.name, folder=Path(header.folder), path=path)


def load_run(reference: str, store: Store | str | Path | None = None) -> Run:
    """A stored run, by its id, the start of its id, or `last`, `last~1` and so on."""
    opened = as_store(store) or Store()
    number, header = opened.find(reference)
    return Run(header, decision_of(header), StoredTrials(opened, number))
