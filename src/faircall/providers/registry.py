"""From a model's name to the one object that calls it."""

import os
from importlib import import_module

from faircall.core.case import content_hash
from faircall.core.definition import ModelSpec
from faircall.providers.base import Provider
from faircall.providers.remote import RemoteModel

PROVIDERS = {
    "openai": "OpenAI",
    "anthropic": "Anthropic",
    "azure": "Azure",
    "openrouter": "OpenRouter",
    "ollama": "Ollama",
}
"""Each prefix of a model's name, with its class in the module `faircall.providers.<prefix>`."""
CHAT_PROVIDERS = (*PROVIDERS, "local")

_models: dict[str, dict[int | None, RemoteModel]] = {}


def provider_class(prefix: str) -> type[Provider]:
    if prefix == "local":
        from faircall.backends.llama.model import LocalProvider

        return LocalProvider
    found: type[Provider] = getattr(
        import_module(f"faircall.providers.{prefix}"), PROVIDERS[prefix]
    )
    return found


def describe_model(spec: ModelSpec, concurrency: int | None = None) -> RemoteModel:
    """A model that can show its requests, and needs no key until it is called."""
    if spec.provider == "local":
        from faircall.backends.llama.model import LocalModel

        return LocalModel(spec)
    return RemoteModel(provider_class(spec.provider)(spec), concurrency)


def open_model(spec: ModelSpec, concurrency: int | None = None) -> RemoteModel:
    """A model ready to call. Its callers share a rate limit and what it was found to reject."""
    if spec.provider == "local":
        from faircall.backends.llama.server import require_extra

        require_extra()
        key, concurrency = content_hash((spec, os.getpid())), None
    else:
        found = provider_class(spec.provider)(spec).endpoint()
        key = content_hash((spec, found.url, found.headers))
    opened = _models.setdefault(key, {})
    if concurrency not in opened:
        model = describe_model(spec, concurrency)
        model.dialect = next(iter(opened.values()), model).dialect
        opened[concurrency] = model
    return opened[concurrency]
