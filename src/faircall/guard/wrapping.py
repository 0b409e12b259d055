"""Put guards round an application's own call."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from faircall.core.errors import InputError
from faircall.guard.check import require_allowed
from faircall.guard.guard import Guard, Source

F = TypeVar("F", bound=Callable[..., Any])


def guarded(
    *,
    input: Guard | Source | None = None,
    output: Guard | Source | None = None,
    input_first: bool = True,
) -> Callable[[F], F]:
    """Decorate a function, sync or async, from a user's text to a reply or its chunks.

    The text is its first argument, after any `self`. `input` checks it before the function runs,
    or meanwhile if `input_first` is false. Only what both guards allow comes out; else it raises
    Blocked.
    """
    if input is None and output is None:
        raise InputError("`guarded` needs an `input` guard, an `output` guard or both.")
    before, after = (None if given is None else Guard(given) for given in (input, output))
    # A guard that cannot work is refused now, and not after a call has been paid for.
    if before:
        before.require_one_input()
    if after:
        after.answering("")

    def decorate(function: F) -> F:
        signature = inspect.signature(function)

        def prepared(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
            given = signature.bind(*args, **kwargs)
            given.apply_defaults()
            text = next((v for k, v in given.arguments.items() if k not in ("self", "cls")), None)
            if not isinstance(text, str):
                raise InputError("The first argument of a guarded function must be the text.")
            return _Call(lambda: function(*args, **kwargs), text, before, after, input_first)

        def plain(*args: Any, **kwargs: Any) -> Any:
            return prepared(args, kwargs).run()

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await prepared(args, kwargs).arun()

        async def streamed(*args: Any, **kwargs: Any) -> AsyncGenerator[str, None]:
            async with aclosing(await prepared(args, kwargs).arun()) as chunks:
                async for chunk in chunks:
                    yield chunk

        if inspect.isasyncgenfunction(function):
            return cast(F, wraps(function)(streamed))
        return cast(F, wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain))

    return decorate


@dataclass
class _Call:
    start: Callable[[], Any]
    text: str
    input: Guard | None
    output: Guard | None
    input_first: bool

    def run(self) -> Any:
        if self.input and not self.input_first:
            with ThreadPoolExecutor(1) as beside:
                checking = beside.submit(self.input.check, self.text)
                try:
                    reply = self._begun()
                finally:
                    # An exception's message could leak what a blocked call had made.
                    require_allowed(checking.result())
        else:
            if self.input:
                require_allowed(self.input.check(self.text))
            reply = self._begun()
        if self.output:
            named = self.output.answering(self.text)
            if isinstance(reply, Generator):
                return self.output.stream(reply, **cast(Any, named))
            require_allowed(self.output.check(_text(reply), **named))
        return reply

    async def arun(self) -> Any:
        if self.input and self.input_first:
            require_allowed(await self.input.acheck(self.text))
        making = asyncio.create_task(self._abegun())
        try:
            if self.input and not self.input_first:
                require_allowed(await self.input.acheck(self.text))
            reply = await making
        finally:
            making.cancel()
            await asyncio.gather(making, return_exceptions=True)
        if self.output:
            named = self.output.answering(self.text)
            if isinstance(reply, AsyncGenerator):
                return self.output.astream(reply, **cast(Any, named))
            require_allowed(await self.output.acheck(_text(reply), **named))
        return reply

    def _begun(self) -> Any:
        """The reply. A generator does nothing until its first chunk is asked for."""
        reply = self.start()
        return _resumed(next(reply, ""), reply) if isinstance(reply, Iterator) else reply

    async def _abegun(self) -> Any:
        reply = self.start()
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, AsyncIterator):
            return _aresumed(await anext(reply, ""), reply)
        return reply


def _resumed(first: Any, rest: Iterator[Any]) -> Generator[Any, None, None]:
    yield first
    yield from rest


async def _aresumed(first: Any, rest: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
    try:
        yield first
        async for chunk in rest:
            yield chunk
    finally:
        if isinstance(rest, AsyncGenerator):
            await rest.aclose()


def _text(reply: Any) -> str:
    if not isinstance(reply, str):
        raise InputError(
            f"A guarded function gave a {type(reply).__name__}, which cannot be checked. "
            "Return the reply's text, or yield its chunks."
        )
    return reply
