"""`local`, with the adjustments that a small model needs."""

import os

from msgspec.structs import replace

from faircall.backends.backend import Services
from faircall.backends.chat import ChatBackend
from faircall.backends.llama.model import LocalModel, LocalProvider
from faircall.backends.llama.server import require_extra
from faircall.core.case import Case, content_hash
from faircall.core.definition import Definition, ModelSpec
from faircall.core.messages import Need, Request
from faircall.providers.model import Model
from faircall.shapes.prompt import Prompt

_models: dict[str, LocalModel] = {}


class LlamaBackend(ChatBackend):
    remote = False
    concurrency = 1
    writer_tokens, writer_mistakes = 200, 4
    remembers_room = False  # A small model that runs out of room is caught in a loop.

    def __init__(self, spec: ModelSpec) -> None:
        self.provider, self.file = LocalProvider(spec), spec.id or None

    def describe(self) -> LocalModel:
        model = LocalModel(self.provider.spec)
        return _models.setdefault(content_hash((model.spec, model.source, os.getpid())), model)

    def connect(self, services: Services) -> Model:
        require_extra()
        model = self.describe()
        if services.warm:
            _ = model.endpoint  # This starts the server.
        return services.route(model) if services.route else model

    def prompt(self, definition: Definition) -> Prompt:
        # Small models rate far better in words than in digits; large ones need no such help.
        return definition.shape.prompt(definition, definition.words)

    def request(self, prompt: Prompt, case: Case, need: Need = "all") -> Request:
        request = prompt.request(case)
        if prompt.observed:
            return replace(request, need=need)  # It is slow, so it stops once that is known.
        return replace(request, alternatives=request.alternatives and 20)
