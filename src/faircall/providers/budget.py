"""Count what calls cost, and stop before a limit is passed."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field

from faircall.core.errors import DecisionError, InputError
from faircall.core.messages import Reply, Request, Usage
from faircall.providers.model import Model, Wrapper

current_calls: ContextVar[list[Usage] | None] = ContextVar("current_calls", default=None)
"""Where set, it collects the usage of every call made in this context, retries included."""


@dataclass
class Spend:
    """Replies paid for. `cost` is None once any of them has no price."""

    calls: int = 0
    cost: float | None = 0.0

    def add(self, cost: float | None, calls: int = 1) -> None:
        self.calls += calls
        self.cost = None if cost is None or self.cost is None else self.cost + cost

    def record(self, usage: Usage) -> None:
        self.add(usage.cost)
        if (calls := current_calls.get()) is not None:
            calls.append(usage)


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

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.max_cost >= 0:
            raise InputError(f"The cost limit is {self.max_cost}. Give 0 or more US dollars.")

    def ceiling(self, worst: float | None) -> float:
        """What to hold for a call whose worst-case cost is `worst`."""
        if worst is None and self.max_cost is not None:
            raise InputError("This model has no known price, so a cost limit cannot be kept.")
        return worst or 0.0

    def has_room(self, ceiling: float) -> bool:
        return not self._exceeded(ceiling)

    async def hold(self, ceiling: float) -> None:
        """Wait until the call fits. Raises DecisionError if it never will."""
        async with self._turn:
            while exceeded := self._exceeded(ceiling):
                if not self._in_flight:
                    raise DecisionError(
                        "budget", f"The limit of {exceeded} is reached. Raise it to go on."
                    )
                self._settled.clear()
                await self._settled.wait()
            self.commit(ceiling)

    def commit(self, ceiling: float, calls: int = 1) -> None:
        """Hold `ceiling` for calls that are going ahead, whether or not they fit."""
        self._in_flight += calls
        self._held += ceiling

    def settle(self, ceiling: float, cost: float, calls: int = 1) -> None:
        self._in_flight -= calls
        self._held = self._held - ceiling if self._in_flight else 0.0
        self.calls += calls
        self.cost += cost
        self._settled.set()

    def _exceeded(self, ceiling: float) -> str | None:
        if self.max_calls is not None and self.calls + self._in_flight >= self.max_calls:
            return f"{self.max_calls} calls"
        if self.max_cost is not None and self.cost + self._held + ceiling > self.max_cost:
            return f"${self.max_cost:g}"
        return None


@dataclass
class Claim:
    """One call's hold on a budget. An attempt whose reply was lost is taken to cost the most."""

    budget: Budget
    ceiling: float
    lost: bool = False
    _held: bool = False

    async def cover(self) -> None:
        """Make sure that the next attempt is paid for."""
        if self.lost:
            self.settle(self.ceiling)
        if not self._held:
            await self.budget.hold(self.ceiling)
            self._held = True

    def settle(self, cost: float) -> None:
        if self._held:
            self.budget.settle(self.ceiling, self.ceiling if self.lost else cost)
        self._held = self.lost = False


current_claim: ContextVar[Claim | None] = ContextVar("current_claim", default=None)
"""How a model's retries, which Metered does not see, are held to the same budget."""


class Metered(Wrapper):
    """Implements Model around another, adding each reply to `spend` and keeping to `budget`."""

    def __init__(self, model: Model, spend: Spend, budget: Budget | None) -> None:
        super().__init__(model)
        self._spend = spend
        self._budget = budget

    async def __call__(self, request: Request) -> Reply:
        if (budget := self._budget) is None:
            return await self._counted(request)
        worst = 0.0 if budget.max_cost is None else self.ceiling(request)
        claim = Claim(budget, budget.ceiling(worst))
        await claim.cover()
        cost = claim.ceiling  # A call that is cancelled, or cannot be read, may still be billed.
        outer = current_claim.set(claim)
        try:
            reply = await self._counted(request)
            cost = cost if reply.usage.cost is None else reply.usage.cost
            return reply
        except DecisionError as error:
            cost = cost if error.kind == "unreadable" else 0.0
            raise
        finally:
            claim.settle(cost)
            current_claim.reset(outer)

    async def _counted(self, request: Request) -> Reply:
        try:
            reply = await self._model(request)
        except DecisionError as error:
            if error.kind == "unreadable":
                self._spend.record(Usage(cost=0.0))
            raise
        self._spend.record(reply.usage)
        return reply
