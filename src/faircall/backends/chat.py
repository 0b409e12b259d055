"""Decide with a chat model: build the request, call the model, read the reply."""

from hashlib import blake2b
from importlib import import_module

import msgspec
from msgspec.structs import replace

from faircall.backends.backend import Backend, Decider, Services
from faircall.core.case import Case, content_hash
from faircall.core.definition import Definition, ModelSpec
from faircall.core.errors import DecisionError, InputError, excerpt
from faircall.core.messages import Message, Need, Reply, Request
from faircall.core.verdict import Verdict
from faircall.providers.base import Provider
from faircall.providers.budget import Metered
from faircall.providers.dialect import Dialect
from faircall.providers.model import Model
from faircall.providers.pacing import WIDEST
from faircall.providers.remote import RemoteModel
from faircall.shapes.prompt import Prompt

_ATTEMPTS = 3
_INPUT_LIMIT = 24_000
_dialects: dict[str, Dialect] = {}
_rooms: dict[str, int] = {}
"""By model, the room for a reply that it has needed: one may reason though its name hides that."""


class ChatBackend(Backend):
    """A model of one of the providers."""

    cacheable = True
    concurrency = 2 * WIDEST  # The rate limiter decides how many of these are sent.
    writer_tokens: int | None = None
    """The most tokens that it is allowed for rewriting a prompt."""
    writer_mistakes = 12
    """How many mistakes it is shown for that."""
    remembers_room = True
    """Whether later cases start with the room for a reply that an earlier one needed."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    def describe(self) -> Model:
        """The model, for showing and pricing requests. It needs no key."""
        return RemoteModel(self.provider)

    def connect(self, services: Services) -> Model:
        """The model, ready to call. Raises InputError for a missing key."""
        found, model = self.provider.endpoint(), RemoteModel(self.provider, services.concurrency)
        # Its callers share what it was found to reject.
        key = content_hash((self.provider.spec, found.url, found.headers))
        model.dialect = _dialects.setdefault(key, model.dialect)
        if services.warm:
            import_module("aiohttp")
            model.ceiling(Request(messages=(Message("user"),)))  # This loads the prices.
        return services.route(model) if services.route else model

    def metered(self, services: Services) -> Model:
        services.models.append(self.describe() if services.dry_run else self.connect(services))
        return Metered(services.models[-1], services.spend, services.budget)

    def prompt(self, definition: Definition) -> Prompt:
        return definition.shape.prompt(definition)

    def request(self, prompt: Prompt, case: Case, need: Need = "all") -> Request:
        """What to send. A hosted model never stops early, so all needs share one cache entry."""
        return prompt.request(case)

    def input_limit(self, definition: Definition, case: Case) -> int | None:
        # A part of an observed message is not what the application would send.
        return None if definition.shape.prompt.observed else _INPUT_LIMIT

    def open(self, definition: Definition, services: Services) -> Decider:
        return ChatDecider(self, definition, services)


class OwnChatBackend(ChatBackend):
    """An object of the user's that implements Model."""

    concurrency = 32

    def __init__(self, spec: ModelSpec, model: Model) -> None:
        self.provider, self._model = Provider(spec), model

    def describe(self) -> Model:
        return self._model

    def connect(self, services: Services) -> Model:
        if services.route:
            raise InputError("Batches and Ray need a model that is given by its name.")
        return self._model


class ChatDecider:
    def __init__(self, backend: ChatBackend, definition: Definition, services: Services) -> None:
        self._backend, self._prompt = backend, backend.prompt(definition)
        self._model = backend.metered(services)
        self._cache, self._need, self._dry_run = services.cache, services.need, services.dry_run
        # The cache holds replies as they were read, so the way of reading is part of the key.
        self._reading = (list(definition.labels), definition.reply)
        self._remembers_room = backend.remembers_room and not definition.model.max_tokens
        # A prompt that allows one token, such as "1" or "0", always ends at its own limit.
        tokens = definition.reply.tokens if definition.model.max_tokens else {}
        self._whole_tokens = {t for t in tokens if sum(u.startswith(t) for u in tokens) == 1}

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        request = self._backend.request(self._prompt, case, self._need)
        if self._cache is None:
            return await self._obtain(case, request)
        named = msgspec.json.encode((self._model.identity, self._reading, request, repeat))
        key = blake2b(named, digest_size=16).hexdigest()
        if (known := self._cache.get(key)) is not None:
            return replace(known, cached=True)
        verdict = await self._obtain(case, request)
        self._cache.put(key, verdict, self._model.identity)
        return verdict

    async def _obtain(self, case: Case, request: Request) -> Verdict:
        if self._dry_run:
            self._dry_run(request)
        request = replace(request, room=_rooms.get(self._model.identity, request.room))
        for _ in range(_ATTEMPTS - 1):
            try:
                return await self._ask(case, request)
            except DecisionError as error:
                if error.kind == "cut_short":
                    request = replace(request, room=request.room * 4)
                elif error.kind == "unreadable":
                    # At temperature 0 the same broken reply would only come back.
                    request = replace(request, temperature=0.7)
                else:
                    raise
        return await self._ask(case, request)

    async def _ask(self, case: Case, request: Request) -> Verdict:
        verdict = self._read(case, await self._model(request))
        # Not in a batch, which is untimed: a resumed run finds its requests by their bytes.
        if request.room > 1 and self._remembers_room and verdict.timed:
            _rooms[self._model.identity] = max(request.room, _rooms.get(self._model.identity, 1))
        return verdict

    def _read(self, case: Case, reply: Reply) -> Verdict:
        if reply.ending == "refusal":
            message = f"The model or its provider refused: {excerpt(reply.text)}"
            raise DecisionError("refusal", message, reply.text)
        if reply.ending == "length" and reply.text.strip() not in self._whole_tokens:
            message = "The reply was cut short at the token limit. Raise the model's `max_tokens`."
            raise DecisionError("cut_short", message, reply.text)
        return replace(
            self._prompt.read(case, reply),
            reply=reply.text,
            model_version=reply.model_version,
            usage=reply.usage,
            latency=reply.latency,
        )
