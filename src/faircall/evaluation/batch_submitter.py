"""Gather a job's requests into batches, submit them, and wait for the results."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faircall.core.errors import DecisionError, StoreError
from faircall.providers import wire
from faircall.providers.batches import EXPIRED, BatchApi, Ended
from faircall.providers.budget import Budget, Spend
from faircall.providers.errors import ProviderError, error_body
from faircall.store.batches import BatchState, OpenBatch

GRACE = 20.0
"""How long a provider is given to list a batch that it may have received."""
_CLOCK_ERROR = 3600.0
_MOST_FAILED_POLLS = 20


@dataclass
class _Draft:
    """A batch that is being written to a file."""

    api: BatchApi
    path: str
    file: Path
    attempts: dict[str, int] = field(default_factory=dict)
    unwritten: bytearray = field(default_factory=bytearray)
    size: int = 0
    ceiling: float = 0.0

    def fits(self, entry: bytes) -> bool:
        size = self.size + len(entry) + sum(map(len, self.api.FRAME))
        return len(self.attempts) < self.api.MOST_REQUESTS and size <= self.api.MOST_BYTES

    def write(self, data: bytes, *, last: bool = False) -> None:
        self.size += len(data)
        self.unwritten += data
        if last or len(self.unwritten) > 2**20:
            try:
                with self.file.open("ab") as file:
                    file.write(self.unwritten)
            except OSError as error:
                raise StoreError(f"{self.file} cannot be written: {error}.") from None
            self.unwritten.clear()


class BatchSubmitter:
    """Every request in a draft or an open batch holds its worst-case cost in the budget."""

    def __init__(
        self,
        state: BatchState,
        apis: Mapping[str, BatchApi],
        spend: Spend,
        budget: Budget,
        say: Callable[[str], None],
    ) -> None:
        self._apis = apis
        """By the identity of their model."""
        self._state, self._spend, self._budget, self._say = state, spend, budget, say
        self._drafts: dict[tuple[str, str], _Draft] = {}
        self._open: list[OpenBatch] = []
        self._missed: dict[str, float] = {}
        self._under_way = 0
        self._most_under_way = float("inf")

    def resume(self) -> None:
        for batch in self._state.open_batches():
            self._budget.commit(batch.ceiling, batch.count)
            self._under_way += batch.count
            self._open.append(batch)
            self._say(f"Waiting for a batch of {batch.count:,} that was sent before.")

    def abandon(self) -> None:
        """Release the budget that this job holds. Open batches will still be billed."""
        for draft in self._drafts.values():
            self._budget.settle(draft.ceiling, 0.0, len(draft.attempts))
        for batch in self._open:
            self._budget.settle(batch.ceiling, batch.ceiling, batch.count)

    async def add(
        self, api: BatchApi, path: str, key: str, body: dict[str, Any], attempt: int, ceiling: float
    ) -> None:
        """Put a request into a batch, unless it must wait for room until the next round."""
        place = (api.model.identity, path)
        draft = self._drafts.get(place)
        if (draft and key in draft.attempts) or self._under_way >= self._most_under_way:
            return
        if draft and not draft.fits(api.entry(f"{draft.file.name}-{key}", path, body)):
            await self._send(place)
        if not self._under_way:
            await self._budget.hold(ceiling)
        elif self._budget.has_room(ceiling):
            self._budget.commit(ceiling)
        else:
            return  # Waiting here would be waiting for ourselves.
        if place not in self._drafts:
            self._drafts[place] = _Draft(api, path, self._state.folder / secrets.token_hex(8))
        draft = self._drafts[place]
        opening, between, _ = api.FRAME
        entry = api.entry(f"{draft.file.name}-{key}", path, body)
        draft.write((between if draft.attempts else opening) + entry)
        draft.attempts[key] = attempt
        draft.ceiling += ceiling
        self._under_way += 1

    async def deliver(self) -> None:
        """Send the drafts, and wait until every batch has ended and its results are stored."""
        for place in list(self._drafts):
            await self._send(place)
        pause, failed = 0.05, 0
        while self._open:
            await asyncio.sleep(pause := min(60.0, pause * 1.5))
            for batch in list(self._open):
                api = self._apis[batch.model]
                try:
                    await self._poll(api, batch)
                    failed = 0
                except ProviderError as error:
                    failed += 1
                    if not error.retry or failed >= _MOST_FAILED_POLLS * len(self._open):
                        raise _fatal(api, error) from None

    async def _send(self, place: tuple[str, str]) -> None:
        draft = self._drafts[place]
        draft.write(draft.api.FRAME[2], last=True)
        batch = OpenBatch(
            name=draft.file.name,
            job=self._state.job,
            model=place[0],
            path=draft.path,
            count=len(draft.attempts),
            ceiling=draft.ceiling,
            created=time.time(),
        )
        self._state.save(batch, draft.attempts)
        self._open.append(batch)
        del self._drafts[place]
        for tries_left in reversed(range(6)):
            try:
                batch.id = await draft.api.create(draft.file, draft.path, batch.name)
            except ProviderError as error:
                if error.lost or error.status >= 500 or error.status == 408:
                    break  # Sending it again could pay twice. Polling finds out if it arrived.
                if error.fatal or not error.retry or not tries_left:
                    self._close(batch, Ended([], message=error.message), 0.0)
                    raise _fatal(draft.api, error) from None
                await asyncio.sleep(min(error.wait or 8 / 2**tries_left, 120))
            else:
                self._state.save(batch)
                self._say(
                    f"Sent batch {batch.id} of {batch.count:,}. It can take 24 hours; if you stop "
                    "now, the same command picks it up."
                )
                break
        draft.file.unlink()

    async def _poll(self, api: BatchApi, batch: OpenBatch) -> None:
        if batch.id is None:
            found = await api.find(batch.name, batch.count, batch.created - _CLOCK_ERROR)
            if found.id is None:
                missed = self._missed.setdefault(batch.name, time.monotonic())
                if found.certain and time.monotonic() - missed >= GRACE:
                    self._close(batch, Ended([], message="The batch never arrived."), 0.0)
                return
            batch.id = found.id
            self._state.save(batch)
        try:
            if ended := await api.ended(batch.id):
                await self._download(api, batch, ended)
        except ProviderError as error:
            if error.status != 404:
                raise
            gone = Ended([], EXPIRED, "The provider no longer has the batch.")
            self._close(batch, gone, batch.ceiling)

    async def _download(self, api: BatchApi, batch: OpenBatch, ended: Ended) -> None:
        paid = Spend()
        for file in ended.files:
            async for id, status, body in api.results(file):
                self._state.answer(batch, id.partition("-")[2], status, api.model.scrubbed(body))
                if status == 200:
                    paid.add(_cost(api, batch.path, body))
        self._spend.add(paid.cost, paid.calls)
        self._close(batch, ended, batch.ceiling if paid.cost is None else paid.cost)

    def _close(self, batch: OpenBatch, ended: Ended, cost: float) -> None:
        smaller = ended.too_large and batch.count > 1
        if smaller:
            self._most_under_way = min(self._most_under_way, batch.count // 2)
        self._state.close(batch, ended.status, error_body(ended.message), counts=not smaller)
        self._open.remove(batch)
        self._under_way -= batch.count
        self._budget.settle(batch.ceiling, cost, batch.count)


def _cost(api: BatchApi, path: str, body: bytes) -> float | None:
    reader = next(each for each in wire.WIRES.values() if path == each.PATH)
    try:
        return api.model.provider.price(reader.decode(body).usage, batch=True)
    except (ValueError, RecursionError, DecisionError):
        return None


def _fatal(api: BatchApi, error: ProviderError) -> DecisionError:
    if error.status == 404:
        message = f"{api.model.endpoint.host} has no batch API. Run without batches."
        return DecisionError("unreachable", message, error.reply)
    return api.model.explained(error, None if error.fatal else "unreachable")
