"""Check that the model read the whole request. Some servers drop a part, and answer all the same.

| Server | What it drops | How that shows |
|---|---|---|
| Ollama on `/v1` | Text and turns that do not fit | It names itself, and is asked on its own API |
| llama-server | Tools that its template has no place for | `/props` |
| llama-server with context shift | The prompt's start, for the reply | More tokens than fit |
| Any other | Text that does not fit | Fewer tokens than the prompt has words |
"""

from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct, field

from faircall.core.errors import InputError
from faircall.core.messages import Reply, Request
from faircall.providers import connections
from faircall.providers.base import Endpoint
from faircall.providers.connections import Response
from faircall.providers.dialect import Dialect
from faircall.providers.errors import overflowed

T = TypeVar("T")

_NO_ROOM = "the prompt leaves the reply no room in the model's context"
_FEWEST_KEPT = 500
"""No server cuts a prompt to fewer tokens. A lower count is a server's way of counting."""


class _Signature(Struct):
    system_fingerprint: Any = None
    timings: Any = None


class _Version(Struct):
    version: str


class _Settings(Struct):
    n_ctx: int = 0


class _Props(Struct):
    """What llama-server says of itself. The defaults object to nothing."""

    settings: _Settings = field(default_factory=_Settings, name="default_generation_settings")
    chat_template_caps: dict[str, Any] = {}

    def objection(self, request: Request, reply: Reply, model: str) -> Exception | None:
        if request.tools and self.chat_template_caps.get("supports_tools") is False:
            return ignores_tools(model)
        used = (reply.usage.input_tokens or 0) + (reply.usage.output_tokens or 0)
        wanted = used + (reply.ending == "length")
        return overflowed(_NO_ROOM) if 0 < self.settings.n_ctx < wanted else None


def ignores_tools(model: str) -> InputError:
    return InputError(
        f"{model} has a chat template that ignores tools, so the model would never see them. "
        "Use a model and a template that support tool calls."
    )


class PromptCheck:
    """Checks the replies of one server, and keeps what the server has said of itself."""

    def __init__(self, endpoint: Endpoint, proxy: str | None) -> None:
        self._endpoint, self._proxy = endpoint, proxy
        self._props: _Props | None = None
        self._is_ollama: bool | None = None

    async def passes(
        self, request: Request, body: dict[str, Any], response: Response, reply: Reply, to: Dialect
    ) -> bool:
        """False if the request must be sent again, as `to` now words it. Raises ProviderError
        for a prompt that did not fit, and InputError where the model is never shown tools."""
        signature = msgspec.json.decode(response.body, type=_Signature)
        if signature.system_fingerprint == "fp_ollama":
            # A gateway may pass the fingerprint on, without Ollama's own API.
            if self._is_ollama is None:
                self._is_ollama = await self._get("/api/version", _Version) is not None
            if self._is_ollama and "truncate" not in body:
                to.is_ollama = True
                return False
        if signature.timings or response.headers.get("server") == "llama.cpp":
            await self._check_llama_server(request, reply, to)
        if to.api(request) == "ollama" and reply.ending == "length":
            limit = body["options"]["num_predict"]
            if (reply.usage.output_tokens or limit) < limit:
                raise overflowed(_NO_ROOM)
        # Every word takes a token at least. Some gateways leave cached tokens out of the count.
        read = (reply.usage.input_tokens or 0) + reply.usage.cached_tokens
        if read >= _FEWEST_KEPT and read < 0.9 * (words := _word_count(request, read)):
            raise overflowed(f"the server cut the prompt: it read {read} tokens of {words} words")
        return True

    async def _check_llama_server(self, request: Request, reply: Reply, to: Dialect) -> None:
        # It is asked again before any objection, as it may have restarted with other settings.
        if self._props is None or self._props.objection(request, reply, to.spec.name):
            query = urlencode({"model": to.spec.id})  # One server may route to several models.
            self._props = await self._get(f"/props?{query}", _Props) or self._props or _Props()
            if objection := self._props.objection(request, reply, to.spec.name):
                raise objection

    async def _get(self, path: str, kind: type[T]) -> T | None:
        """None where the server has no such page."""
        url = self._endpoint.at(path, versioned=False)
        page = await connections.get(url, self._endpoint.headers, self._proxy)
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(page, type=kind)
        return None


def _word_count(request: Request, floor: int) -> int:
    """The words that are sent; 0 where a quicker count of gaps shows them to be under `floor`."""
    turns = (*request.examples, *request.messages)
    # A tool's result that answers no call is never sent.
    texts = (request.system, *(turn.content for turn in turns if turn.role != "tool"))
    whole = " ".join(texts)
    return len(whole.split()) if sum(map(whole.count, " \n\t")) >= floor else 0
