"""Deciding with a chat model: build the request, call the model, read the reply."""

from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from faircall.backends.backend import Cache
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import DecisionError, excerpt
from faircall.core.messages import Need, Reply, Request
from faircall.core.verdict import Verdict
from faircall.providers.model import Model
from faircall.shapes.asking import Question
from faircall.shapes.observing import Observation
from faircall.shapes.reading import read

_ATTEMPTS = 3


class ChatDecider:
    """Implements Decider. `need` says how much of an observed reply will be read."""

    def __init__(
        self, definition: Definition, model: Model, cache: Cache | None = None, need: Need = "all"
    ) -> None:
        self.model = model
        self.cache = cache
        self._form = (
            Observation(definition) if definition.shape == "tools" else Question(definition)
        )
        self._need: Need = need if definition.shape == "tools" else "all"
        # The cache holds replies as they were read, so the way of reading is part of the key.
        self._reading = (list(definition.labels), definition.reply)
        # A prompt that allows one token, such as "1" or "0", always ends at its own limit.
        tokens = definition.reply.tokens if definition.model.max_tokens else {}
        self._whole_tokens = {t for t in tokens if sum(u.startswith(t) for u in tokens) == 1}

    def request(self, case: Case) -> Request:
        request = self._form.request(case)
        return request if self._need == "all" else replace(request, need=self._need)

    def key(self, request: Request, repeat: int) -> str:
        named = msgspec.json.encode((self.model.identity, self._reading, request, repeat))
        return blake2b(named, digest_size=16).hexdigest()

    def read(self, case: Case, reply: Reply) -> Verdict:
        if reply.ending == "refusal":
            message = f"The model or its provider refused: {excerpt(reply.text)}"
            raise DecisionError("refusal", message, reply.text)
        if reply.ending == "length" and reply.text.strip() not in self._whole_tokens:
            message = "The reply was cut short at the token limit. Raise the model's `max_tokens`."
            raise DecisionError("cut_short", message, reply.text)
        form = self._form
        verdict = form.read(case, reply) if isinstance(form, Observation) else read(form, reply)
        return replace(verdict, reply=reply.text, usage=reply.usage, latency=reply.latency)

    async def __call__(self, case: Case, repeat: int = 0) -> Verdict:
        request = self.request(case)
        if self.cache is None:
            return await self._obtain(case, request)
        key = self.key(request, repeat)
        if (known := self.cache.get(key)) is not None:
            return replace(known, cached=True)
        verdict = await self._obtain(case, request)
        self.cache.put(key, verdict)
        return verdict

    async def _obtain(self, case: Case, request: Request) -> Verdict:
        for _ in range(_ATTEMPTS - 1):
            try:
                return self.read(case, await self.model(request))
            except DecisionError as error:
                if error.kind == "cut_short":
                    request = replace(request, room=request.room * 4)
                elif error.kind == "unreadable":
                    # At temperature 0 the same broken reply would only come back.
                    request = replace(request, temperature=0.7)
                else:
                    raise
        return self.read(case, await self.model(request))
