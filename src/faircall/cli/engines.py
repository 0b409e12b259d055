"""The options that choose where a run's calls are made."""

from typing import TYPE_CHECKING, Annotated

from faircall.cli.parameters import Option

if TYPE_CHECKING:
    from faircall.evaluation.runner import Engine
    from faircall.store.store import Store

Batch = Annotated[
    bool, Option("--batch", help="Use the provider's batch API: half price, within 24 hours.")
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over a Ray cluster.")]


def engine_for(batch: bool, ray: str | None, store: "Store") -> "Engine":
    from faircall.cli.output import say
    from faircall.evaluation.engines import choose_engine

    return choose_engine(batch, ray, store, say)
