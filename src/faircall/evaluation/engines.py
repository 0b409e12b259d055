"""Choose where a run's calls are made."""

from collections.abc import Callable

from faircall.core.errors import InputError
from faircall.evaluation.runner import Engine, in_process
from faircall.store.store import Store


def choose_engine(
    batch: bool, ray: str | None, store: Store | None, say: Callable[[str], None] = lambda _: None
) -> Engine:
    if batch and ray is not None:
        raise InputError("Choose either batches or Ray: a batch already runs at the provider.")
    if ray is not None:
        from faircall.evaluation.cluster import OnRay

        return OnRay(ray)
    if not batch:
        return in_process
    if store is None:
        raise InputError('Batches need a store, to survive a restart. Add store=".faircall".')
    from faircall.evaluation.batching import InBatches

    return InBatches(store, say)
