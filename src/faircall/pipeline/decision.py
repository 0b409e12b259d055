"""Decision: a loaded definition that can decide."""

import asyncio
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from faircall.backends.backend import Backend
from faircall.backends.registry import backend_for, is_registered, model_file
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.loop import wait_for
from faircall.core.verdict import Verdict
from faircall.datasets.case_fields import CaseReader
from faircall.definitions.loading import build, read_definition
from faircall.pipeline.pipeline import Pipeline, chat_backend


class Decision(Definition, frozen=True, kw_only=True):
    """A frozen definition that can decide. Safe to share between threads and event loops."""

    def decide(self, text: str | None = None, /, **inputs: Any) -> Verdict:
        """Decide one case, given by name: the inputs, and optionally `context` and `tools`.

        A lone input needs no name. Raises DecisionError if the model gives no verdict.
        """
        return wait_for(self.pipeline(self.case(text, **inputs)))

    async def adecide(self, text: str | None = None, /, **inputs: Any) -> Verdict:
        """As `decide`, for async code."""
        case = self.case(text, **inputs)
        if "pipeline" not in self.__dict__:
            await asyncio.to_thread(lambda: self.pipeline)
        return await self.pipeline(case)

    def replace(self, **changes: Any) -> Self:
        """A copy with some keys changed, written as in a file.

        `model` may also be a function, a Backend or a Model. A model of the same provider keeps
        this one's address and settings, unless it is a mapping with a `base_url` of its own.
        Thresholds that were set for the classifier do not pass to another kind of model.
        """
        given = None if "model" in changes else self.implementation
        if _is_object(changes.get("model")):
            given = changes["model"]
            name = getattr(given, "__qualname__", type(given).__name__)
            changes["model"] = f"python/{getattr(given, '__module__', None) or 'builtins'}:{name}"
        elif isinstance(model := changes.get("model"), str | Mapping):
            changes["model"] = self.overridden(model)
        if isinstance(cases := changes.get("cases"), str | Path):
            changes["cases"] = str(Path(cases).absolute())
        elif isinstance(cases, list | tuple):
            changes["cases"] = [
                c if isinstance(c, dict) else str(Path(c).absolute()) for c in cases
            ]
        changed = build(
            type(self),
            self.document | changes,
            name=self.name,
            folder=self.folder,
            path=self.path,
            implementation=given,
        )
        inherits = self.thresholds and "thresholds" not in changes
        if inherits and self.backend.trainable and not changed.backend.trainable:
            return changed.replace(thresholds=None)
        return changed

    def overridden(self, model: str | Mapping[str, Any]) -> str | Mapping[str, Any]:
        """`model`, with this definition's address and settings if it has the same provider."""
        if isinstance(model, str):
            model = _from_here(model.strip())
        own = self.document.get("model")
        given = {"name": model} if isinstance(model, str) else model
        # A key or header that was meant for one address must never follow a model to another.
        if not isinstance(own, dict) or "base_url" in given:
            return model
        provider = str(given.get("name", self.model.name)).partition("/")[0]
        if self.model.base_url and not is_registered(provider):
            provider = "openai"  # As in a file, where a server's own id needs no prefix.
        return {**own, **given} if provider == self.model.provider else model

    def case(self, text: str | None = None, /, **inputs: Any) -> Case:
        """The Case that `decide` would make of these arguments."""
        if text is not None:
            if len(self.inputs) > 1:
                raise InputError(f"{self.name} takes {listing(self.inputs, 'and')}, by name.")
            inputs[self.inputs[0]] = text
        given = {name for name, value in inputs.items() if value is not None}
        if not {*self.inputs} <= given <= {*self.inputs, "context", "tools"}:
            raise InputError(
                f"{self.name} takes {listing(self.inputs, 'and')}, "
                f"but was given {listing(sorted(given), 'and')}."
            )
        return self._reader.read(inputs)

    def request_body(self, case: Case) -> dict[str, Any]:
        """Exactly what a chat model is sent for `case`. Needs no key, and calls nothing."""
        if not (chat := chat_backend(self)):
            raise InputError(f"{self.name} calls no chat model. Name one with `--model`.")
        return chat.describe().body(chat.request(chat.prompt(self), case))

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self)

    @cached_property
    def _reader(self) -> CaseReader:
        return CaseReader(self)

    def __hash__(self) -> int:
        return hash(self.hash)


def _from_here(model: str) -> str:
    """A path that a caller names is relative to the working folder, not to the definition."""
    if (file := model_file(model)) and os.path.exists(file):
        return model.replace(f"/{file}", f"/{Path(file).absolute()}", 1)
    return model


def _is_object(model: object) -> bool:
    return model is not None and (callable(model) or isinstance(model, Backend))


def load(source: str | Path | Mapping[str, Any]) -> Decision:
    """Load a decision from a YAML file, a starter's name, or a mapping with a file's keys."""
    if isinstance(source, Mapping):
        model = source.get("model")
        document = {k: v for k, v in source.items() if not (k == "model" and _is_object(v))}
        decision = build(Decision, document, name="decision", folder=Path.cwd())
        return decision.replace(model=model) if _is_object(model) else decision
    return read_definition(Decision, source)
