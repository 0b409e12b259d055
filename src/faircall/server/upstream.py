"""The model behind the proxy. It gets the server's key, and none of the client's headers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec

from faircall.backends.registry import chat_model
from faircall.core.definition import ModelSpec
from faircall.core.errors import InputError, excerpt
from faircall.providers import connections
from faircall.server.replies import HttpError

Allows = Callable[[str], Awaitable[bool]]

_LARGEST_REPLY = 64 * 2**20
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=600)


def bad_upstream(problem: str) -> HttpError:
    return HttpError(502, "bad_upstream", f"The model behind the proxy {problem}.")


class Upstream:
    """`name` is a provider or an address, where the client picks the model, or else a model."""

    def __init__(self, name: str, key_variable: str | None = None) -> None:
        if "://" in name:
            spec = ModelSpec(name="openai/", base_url=name, api_key_env=key_variable)
        else:
            spec = ModelSpec(name=name, api_key_env=key_variable)
        try:
            model = chat_model(spec)
        except InputError:
            raise InputError(
                f'--upstream is "{name}". Give a provider such as openai, a model such as '
                "openai/gpt-6-luna or local, or the address of an OpenAI-compatible API."
            ) from None
        self._endpoint, self._proxy, self._model = model.endpoint, model.proxy, spec.id

    @asynccontextmanager
    async def reply_to(
        self, body: dict[str, Any], allows: Allows | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, or else an HttpError whose message `allows` has passed."""
        client = await connections.session()
        try:
            response = await client.post(
                self._endpoint.url + "/chat/completions",
                data=msgspec.json.encode(body | {"model": self._model} if self._model else body),
                headers=self._endpoint.headers,
                proxy=self._proxy,
                allow_redirects=False,
                timeout=_TIMEOUT,
            )
        except (aiohttp.ClientError, TimeoutError):
            raise bad_upstream("cannot be reached") from None
        async with response:
            if response.status != 200:
                raise await self._relayed_error(response, allows)
            yield response

    async def _relayed_error(
        self, response: aiohttp.ClientResponse, allows: Allows | None
    ) -> HttpError:
        """Only the message and code go on: some servers attach what the model had written."""
        bare = f"The model behind the proxy gave HTTP {response.status}."
        try:
            error = msgspec.json.decode(await read_body(response))["error"]
            message, code = str(error["message"]), str(error.get("code") or "upstream")
        except (ValueError, LookupError, TypeError, RecursionError):
            message, code = bare, "upstream"
        if response.status == 401:
            # The client's key is not at fault, and the message may quote a part of the server's.
            return bad_upstream("refused the server's key")
        status = response.status if response.status >= 400 else 502
        scrub = self._endpoint.scrub
        message = excerpt(scrub(message), 500)
        # A server that fails to parse its model's reply may quote it. A 429 precedes any reply.
        if allows and message != bare and status != 429 and not await allows(message):
            message = bare
        failure = HttpError(status, excerpt(scrub(code)), message)
        if (wait := response.headers.get("Retry-After", "")).isdecimal():
            failure.headers = {"Retry-After": wait}
        return failure


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Each time, all that has come since the last."""
    size = 0
    try:
        while chunk := await response.content.readany():
            if (size := size + len(chunk)) > _LARGEST_REPLY:
                raise bad_upstream("sent too much")
            yield chunk
    except (aiohttp.ClientError, TimeoutError):
        raise bad_upstream("broke off") from None


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([chunk async for chunk in chunks(response)])
