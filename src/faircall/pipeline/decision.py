"""The public face of a definition."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from faircall.backends.backend import Decider
from faircall.backends.chat import ChatDecider
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.loop import wait_for
from faircall.core.verdict import Verdict
from faircall.datasets.case_fields import CaseReader
from faircall.definitions.loading import build, read_definition
from faircall.pipeline.pipeline import is_chat, open_decider
from faircall.providers.registry import describe_model


class Decision(Definition, frozen=True, kw_only=True):
    """A frozen definition that can decide. Safe to share between threads and event loops."""

    def decide(self, text: str | None = None, /, **inputs: Any) -> Verdict:
        """Decide one case, given by name: the inputs, and optionally `context` and `tools`.

        A lone input needs no name. Raises DecisionError if the model gives no verdict.
        """
        return wait_for(self.decider(self.case(text, **inputs)))

    async def adecide(self, text: str | None = None, /, **inputs: Any) -> Verdict:
        """As `decide`, for async code."""
        case = self.case(text, **inputs)
        if "decider" not in self.__dict__:
            await asyncio.to_thread(lambda: self.decider)
        return await self.decider(case)

    def replace(self, **changes: Any) -> Self:
        """A copy with some keys changed, written as in a file. `model` may be a function."""
        function = self.function if "model" not in changes else None
        if callable(changes.get("model")):
            function = changes["model"]
            name = getattr(function, "__qualname__", type(function).__name__)
            module = getattr(function, "__module__", None) or "builtins"
            changes["model"] = f"python/{module}:{name}"
        elif isinstance(name := changes.get("model"), str):
            changes["model"] = _from_here(name)
        if isinstance(cases := changes.get("cases"), str | Path):
            changes["cases"] = str(Path(cases).absolute())
        return build(
            type(self),
            self.document | changes,
            name=self.name,
            folder=self.folder,
            path=self.path,
            function=function,
        )

    def case(self, text: str | None = None, /, **inputs: Any) -> Case:
        """The Case that `decide` would make of these arguments."""
        if text is not None:
            if len(self.inputs) > 1:
                raise InputError(f"{self.name} takes {listing(self.inputs, 'and')}, by name.")
            inputs[self.inputs[0]] = text
        given = {name for name, value in inputs.items() if value is not None}
        if given - {"context", "tools"} != set(self.inputs):
            raise InputError(
                f"{self.name} takes {listing(self.inputs, 'and')}, "
                f"but was given {listing(sorted(given), 'and')}."
            )
        return self._reader.read(inputs)

    def request_body(self, case: Case) -> dict[str, Any]:
        """Exactly what a chat model is sent for `case`. Needs no key, and calls nothing."""
        if not is_chat(self):
            raise InputError(f"{self.name} calls no chat model. Name one with `--model`.")
        model = describe_model(self.model)
        return model.body(ChatDecider(self, model).request(case))

    @cached_property
    def decider(self) -> Decider:
        return open_decider(self)

    @cached_property
    def _reader(self) -> CaseReader:
        return CaseReader(self)

    def __hash__(self) -> int:
        return hash(self.hash)


def _from_here(model: str) -> str:
    """A file that a caller names is relative to the working folder, not to the definition."""
    provider, _, rest = model.partition("/")
    file, colon, function = rest.rpartition(":") if provider == "python" else (rest, "", "")
    if provider in ("python", "local", "learned") and Path(file).is_file():
        return f"{provider}/{Path(file).absolute()}{colon}{function}"
    return model


def load(source: str | Path | Mapping[str, Any]) -> Decision:
    """Load a decision from a YAML file, a starter's name, or a mapping with a file's keys."""
    if isinstance(source, Mapping):
        model = source.get("model")
        document = {k: v for k, v in source.items() if not (k == "model" and callable(v))}
        decision = build(Decision, document, name="decision", folder=Path.cwd())
        return decision.replace(model=model) if callable(model) else decision
    return read_definition(Decision, source)
