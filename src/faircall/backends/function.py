"""`python/FILE:FUNCTION`: an application's own function, standing in for the model."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from faircall.backends.backend import Backend, Decider, Direct, Services
from faircall.core.case import Case
from faircall.core.definition import Definition, ModelSpec
from faircall.core.errors import InputError


class FunctionBackend(Backend):
    """The function takes the inputs by name (a lone input under any name), and `context` or
    `tools` if it has such parameters."""

    remote = False

    def __init__(self, spec: ModelSpec) -> None:
        self._source, _, self._name = spec.id.rpartition(":")
        if not self._source:
            raise InputError(f'"{spec.name}" names no function. Write python/app.py:decide.')
        self.file = self._source if self._source.endswith(".py") else None

    def open(self, definition: Definition, services: Services) -> Decider:
        function = definition.implementation or _imported(
            self._source, self._name, definition.folder
        )
        parameters = _parameters(function)
        starred = {p.kind for p in parameters.values()} == {inspect.Parameter.VAR_KEYWORD}

        def call(case: Case) -> Any:
            named: dict[str, Any] = dict(case.inputs)
            lone = len(named) == 1 and not named.keys() <= parameters.keys()
            unnamed = [named.popitem()[1]] if lone and not starred else []
            if "context" in parameters and "context" not in case.inputs:
                named["context"] = [{"content": ""} | msgspec.to_builtins(t) for t in case.context]
            if "tools" in parameters:
                tools = definition.shape.tools if case.tools is None else case.tools
                named["tools"] = msgspec.to_builtins(list(tools))
            return function(*unnamed, **named)

        return Direct(self, definition, services, call, inspect.iscoroutinefunction(function))


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}  # Some built-in functions declare none.


def _imported(source: str, name: str, folder: Path) -> Callable[..., Any]:
    """Find a function in `package.module` or in `file.py`."""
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
