"""From a model's name to the one object that calls it."""

import os

from faircall.core.case import content_hash
from faircall.core.definition import ModelSpec
from faircall.providers.base import PROVIDERS, endpoint
from faircall.providers.remote import RemoteModel

CHAT_PROVIDERS = (*PROVIDERS, "local")

_models: dict[str, RemoteModel] = {}


def describe_model(spec: ModelSpec, concurrency: int | None = None) -> RemoteModel:
    """A model that can show its requests, and needs no key until it is called."""
    if spec.provider == "local":
        from faircall.backends.llama.model import LocalModel

        return LocalModel(spec)
    return RemoteModel(spec, concurrency)


def open_model(spec: ModelSpec, concurrency: int | None = None) -> RemoteModel:
    """A model ready to call. All its users share its pacing, and what it was found to reject."""
    if spec.provider == "local":
        from faircall.backends.llama.server import require_extra

        require_extra()
        key = content_hash((spec, os.getpid()))
    else:
        found = endpoint(spec)
        key = content_hash((spec, concurrency, found.url, found.headers))
    if key not in _models:
        _models[key] = describe_model(spec, concurrency)
    return _models[key]
