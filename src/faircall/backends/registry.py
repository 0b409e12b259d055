"""From a model's name to its backend, by the entry points in the group `faircall.backends`."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata

from faircall.backends.backend import Backend
from faircall.backends.chat import ChatBackend, OwnChatBackend
from faircall.core.definition import Definition, ModelSpec
from faircall.core.errors import InputError, listing
from faircall.providers.base import Provider
from faircall.providers.model import Model
from faircall.providers.remote import RemoteModel

_GROUP = "faircall.backends"


@cache
def _built_in() -> metadata.EntryPoints:
    return metadata.distribution("faircall").entry_points.select(group=_GROUP)


@cache
def _entry_point(prefix: str) -> metadata.EntryPoint | None:
    # Our own come first, which saves reading every package's, and none can take over `openai/`.
    found = _built_in().select(name=prefix) or metadata.entry_points(group=_GROUP, name=prefix)
    return next(iter(found), None)


def is_registered(prefix: str) -> bool:
    return _entry_point(prefix) is not None


def backend_named(spec: ModelSpec) -> Backend:
    """An entry point names a Backend, or the Provider of a chat model.

    This loads no model and needs no key. Raises InputError for a name that no backend takes.
    """
    if (entry := _entry_point(spec.provider)) is None:
        known = listing(sorted(metadata.entry_points(group=_GROUP).names))
        raise InputError(
            f'"{spec.name}" is not a model. Start it with {known}, as in openai/NAME. For a '
            "server of your own, give its `base_url`."
        )
    try:
        make: Callable[[ModelSpec], Backend | Provider] = entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"The backend {entry.value} cannot be loaded: {error}.") from error
    return ChatBackend(made) if isinstance(made := make(spec), Provider) else made


def backend_for(definition: Definition) -> Backend:
    if (given := definition.implementation) is not None:
        if isinstance(given, Backend):
            return given
        if isinstance(given, Model):
            return OwnChatBackend(definition.model, given)
    return backend_named(definition.model)


def model_file(name: str) -> str | None:
    """The part of a model's name that may be the path of a file."""
    with suppress(InputError):
        return backend_named(ModelSpec(name=name)).file
    return None


def chat_model(spec: ModelSpec) -> RemoteModel:
    """The model of a name that a provider or `local` takes. It needs no key until it is called."""
    backend = backend_named(spec)
    if isinstance(backend, ChatBackend) and isinstance(model := backend.describe(), RemoteModel):
        return model
    raise InputError(f"{spec.name} is not a chat model.")
