"""The interface of a chat model."""

from typing import Any, Protocol, runtime_checkable

from faircall.core.messages import Reply, Request


@runtime_checkable
class Model(Protocol):
    """A chat model. An instance can be passed as `model=`, and is then prompted like any other."""

    @property
    def identity(self) -> str:
        """Differs between any two models that could answer one request differently."""

    @property
    def notes(self) -> list[str]:
        """What had to be changed for this model to accept requests, to be recorded in the run."""

    def body(self, request: Request) -> dict[str, Any]:
        """Exactly what would be sent."""

    def ceiling(self, request: Request) -> float | None:
        """The most that `request` can cost, in US dollars; None where there is no price."""

    async def __call__(self, request: Request) -> Reply:
        """Get one reply, or raise DecisionError once retrying is of no more use."""


class Wrapper:
    """The base of a Model that changes only how another is called."""

    def __init__(self, model: Model) -> None:
        self._model = model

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
