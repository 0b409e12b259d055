"""Count what calls cost, and stop before a limit is passed."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from faircall.core.chat import Reply, Request
from faircall.core.errors import DecisionError, InputError
from faircall.models.model import Model


@dataclass
class Spend:
    """Replies paid for. `cost` is None once any of them has no price."""

    calls: int = 0
    cost: float | None = 0.0

    def add(self, cost: float | None) -> None:
        self.calls += 1
        self.cost = None if cost is None or self.cost is None else self.cost + cost


@dataclass
class Budget:
    """Hard limits, which several models may share. A call in flight holds its worst-case cost."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    _held: float = 0.0
    _in_flight: int = 0
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _settled: asyncio.Event = field(default_factory=asyncio.Event)

    async def hold(self, ceiling: float) -> None:
        async with self._turn:
            while exceeded := self._exceeded(ceiling):
                if not self._in_flight:
                    raise DecisionError(
                        "budget", f"The limit of {exceeded} is reached. Raise it to go on."
                    )
                self._settled.clear()
                await self._settled.wait()
            self._in_flight += 1
            self._held += ceiling

    def settle(self, ceiling: float, cost: float) -> None:
        self._in_flight -= 1
        self._held -= ceiling
        self.calls += 1
        self.cost += cost
        self._settled.set()

    def _exceeded(self, ceiling: float) -> str | None:
        if self.max_calls is not None and self.calls + self._in_flight >= self.max_calls:
            return f"{self.max_calls} calls"
        if self.max_cost is not None and self.cost + self._held + ceiling > self.max_cost:
            return f"${self.max_cost:g}"
        return None


class Metered:
    """Implements Model around another, adding each reply to `spend` and keeping to `budget`."""

    def __init__(self, model: Model, spend: Spend, budget: Budget | None) -> None:
        self._model = model
        self._spend = spend
        self._budget = budget

    @property
    def identity(self) -> str:
        return self._model.identity

    @property
    def notes(self) -> list[str]:
        return self._model.notes

    def body(self, request: Request) -> dict[str, Any]:
        return self._model.body(request)

    def ceiling(self, request: Request) -> float | None:
        return self._model.ceiling(request)

    async def __call__(self, request: Request) -> Reply:
        budget = self._budget
        ceiling = self.ceiling(request) if budget and budget.max_cost is not None else 0.0
        if ceiling is None:
            raise InputError("This model has no known price, so a cost limit cannot be kept.")
        if budget:
            await budget.hold(ceiling)
        cost = ceiling  # A reply that never came, or could not be read, may still be billed.
        try:
            reply = await self._model(request)
            self._spend.add(reply.usage.cost)
            cost = ceiling if reply.usage.cost is None else reply.usage.cost
            return reply
        except DecisionError as error:
            if error.kind == "unreadable":
                self._spend.add(0.0)
            elif error.kind != "timeout":
                cost = 0.0
            raise
        finally:
            if budget:
                budget.settle(ceiling, cost)
