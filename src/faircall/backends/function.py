"""An application's own function, standing in for the model."""

import asyncio
import importlib
import importlib.util
import inspect
import os
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from faircall.core.answers import read_answer
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import DecisionError, InputError
from faircall.core.verdict import Verdict
from faircall.shapes.reading import verdict_of

_MOST_THREADS = 256


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """The loop's own pool has only a few threads, and none survives a fork."""
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="faircall-function")


class FunctionDecider:
    """Implements Decider. The function takes the inputs by name (a lone input under any name),
    and `context` or `tools` if it has such parameters. It returns what `expected` would hold."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._function = definition.function or _imported(definition.model.id, definition.folder)
        self._parameters = _parameters(self._function)

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        named: dict[str, Any] = dict(case.inputs)
        lone = len(named) == 1 and not named.keys() <= self._parameters.keys()
        starred = {p.kind for p in self._parameters.values()} == {inspect.Parameter.VAR_KEYWORD}
        unnamed = [named.popitem()[1]] if lone and not starred else []
        if "context" in self._parameters:
            named["context"] = [{"content": ""} | msgspec.to_builtins(t) for t in case.context]
        if "tools" in self._parameters:
            tools = self._definition.tools if case.tools is None else case.tools
            named["tools"] = msgspec.to_builtins(list(tools))
        try:
            if inspect.iscoroutinefunction(self._function):
                result, latency = self._timed(unnamed, named)
            else:
                result, latency = await asyncio.get_running_loop().run_in_executor(
                    _threads(os.getpid()), copy_context().run, self._timed, unnamed, named
                )
            if inspect.isawaitable(result):
                started = time.perf_counter()
                result = await result
                latency += time.perf_counter() - started
        except Exception as error:
            message = f"The function raised {type(error).__name__}: {error}"
            raise DecisionError("function", message) from error
        if isinstance(result, Verdict):
            self._read(result.answer, case)
            return replace(result, latency=latency)
        return replace(self._read(result, case), reply=str(result), latency=latency)

    def _timed(self, unnamed: list[Any], named: dict[str, Any]) -> tuple[Any, float]:
        started = time.perf_counter()
        try:
            return self._function(*unnamed, **named), time.perf_counter() - started
        except (StopIteration, SystemExit) as error:
            # A future cannot carry the first, and the second would end the loop.
            raise RuntimeError(repr(error)) from error

    def _read(self, result: Any, case: Case) -> Verdict:
        try:
            if result is None:
                raise InputError("is None, which is no verdict.")
            return verdict_of(read_answer(self._definition, result, case.tools))
        except InputError as error:
            raise DecisionError("unreadable", f"The function's result {error}") from None


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}  # Some built-in functions declare none.


def _imported(reference: str, folder: Path) -> Callable[..., Any]:
    """Find `package.module:name` or `file.py:name`."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise InputError(f'"python/{reference}" names no function. Write python/app.py:decide.')
    file = folder / source
    if str(home := file.parent if source.endswith(".py") else folder) not in sys.path:
        sys.path.append(str(home))
    try:
        if source.endswith(".py"):
            spec = importlib.util.spec_from_file_location(f"faircall_model_{file.stem}", file)
            assert spec is not None and spec.loader is not None
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(source)
    except Exception as error:
        raise InputError(f"{source} cannot be imported: {type(error).__name__}: {error}") from error
    if not callable(function := getattr(module, name, None)):
        raise InputError(f'{source} has no function "{name}".')
    return function  # type: ignore[no-any-return]
