"""The model behind the proxy. It gets the server's key, and none of the client's headers."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec

from faircall.backends.registry import chat_model
from faircall.core.definition import ModelSpec
from faircall.core.errors import InputError, excerpt
from faircall.providers import connections
from faircall.server.guards import OutputGuard
from faircall.server.replies import NO_RETRY, HttpError
from faircall.server.texts import is_word

_LARGEST_REPLY = 64 * 2**20
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=600)
_PASSED_HEADERS = re.compile(
    r"x-should-retry|retry-after(-ms)?|openai-processing-ms|(.+-)?(request-?id|rate-?limit(-.+)?)",
    re.IGNORECASE,
)


def bad_upstream(problem: str) -> HttpError:
    return HttpError(502, "bad_upstream", f"The model behind the proxy {problem}.")


class UpstreamError(Exception):
    """An error as the upstream reported it. `Upstream.relayed` makes it fit for the client.

    It has no `status` if it came in a 200. `unsent` is the text that the client never got.
    """

    def __init__(self, body: Any, status: int | None = None) -> None:
        self.status = status
        self.unsent: list[str] = []
        body = body[0] if isinstance(body, list) and body else body
        error = (body.get("error") or body) if isinstance(body, dict) else {}
        self.fields: dict[str, Any] = error if isinstance(error, dict) else {"message": error}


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

    @property
    def url(self) -> str:
        return self._endpoint.url

    @asynccontextmanager
    async def reply_to(
        self, body: dict[str, Any], headers: dict[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The response, whatever its status."""
        client = await connections.session()
        try:
            response = await client.post(
                self._endpoint.at("/chat/completions"),
                data=msgspec.json.encode(body | {"model": self._model} if self._model else body),
                headers=self._endpoint.headers | headers,
                proxy=self._proxy,
                allow_redirects=False,
                timeout=_TIMEOUT,
            )
        except (aiohttp.ClientError, TimeoutError):
            raise bad_upstream("cannot be reached") from None
        async with response:
            yield response

    def passed_headers(self, response: aiohttp.ClientResponse) -> dict[str, str]:
        """Those by which a client retries, paces itself and reports a request."""
        return {
            name: self._endpoint.scrub(value)
            for name, value in response.headers.items()
            if _PASSED_HEADERS.fullmatch(name) and value.isascii() and value.isprintable()
        }

    async def relayed(self, error: UpstreamError, guard: OutputGuard | None) -> HttpError:
        """The error without the server's key, and without any text that `guard` does not pass."""
        fields, code = self._scrubbed(error.fields), error.fields.get("code")
        status = error.status or (code if isinstance(code, int) else 502)
        if status == 401:
            # The client's key is not at fault, and the message may quote a part of the server's.
            refused = bad_upstream("refused the server's key")
            refused.headers = NO_RETRY
            return refused
        said = fields.pop("message", None) or fields.pop("detail", None)
        message = excerpt(said, 2000) if isinstance(said, str) else ""
        names = {
            k: fields.pop(k) for k in ("type", "code", "param") if _is_name(fields.get(k, " "))
        }
        if guard:
            fields = await guard.vetted(fields)
            # A server that fails to parse its model's reply may quote it. A 429 precedes any reply.
            quotes = any(message in text for text in error.unsent)
            if quotes or not (error.status == 429 or await guard.allows(message)):
                message = ""
        if error.status:
            message = message or f"The model behind the proxy gave HTTP {status}."
        else:
            message = "The model behind the proxy failed" + (f": {message}" if message else ".")
        failure = HttpError(status if 400 <= status < 600 else 502, "upstream", message)
        failure.body["error"] |= fields | names
        failure.headers = {}
        return failure

    def _scrubbed(self, value: Any, depth: int = 8) -> Any:
        if isinstance(value, dict) and depth:
            return {self._scrubbed(k): self._scrubbed(v, depth - 1) for k, v in value.items()}
        if isinstance(value, list) and depth:
            return [self._scrubbed(each, depth - 1) for each in value]
        if isinstance(value, str):
            return self._endpoint.scrub(value)
        return None if isinstance(value, dict | list) else value


def _is_name(value: Any) -> bool:
    """Whether it is null, a number, or a word or path such as `messages[0].role`."""
    return not isinstance(value, list) and is_word(re.sub(r"\[\d+]", "", str(value)))


async def require_success(response: aiohttp.ClientResponse) -> None:
    """Raise UpstreamError unless the status is 200."""
    if response.status != 200:
        try:
            body = msgspec.json.decode(await read_body(response))
        except (ValueError, RecursionError):
            body = None
        raise UpstreamError(body, response.status)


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
