"""The base class of batch APIs, with the HTTP that they share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from faircall.core.errors import InputError
from faircall.providers import connections
from faircall.providers.errors import classify, transient
from faircall.providers.remote import RemoteModel

T = TypeVar("T")

# How a request without a reply ended, as statuses that `classify` knows what to do with.
EXPIRED, CANCELLED = 408, 499


class Result(NamedTuple):
    """One request's outcome, as an ordinary call would have given it."""

    id: str
    status: int
    body: bytes


class Ended(NamedTuple):
    """A batch that is over."""

    files: list[str]
    """The paths of its results."""
    status: int = EXPIRED
    message: str = "The batch ended without a reply to this request."
    """With `status`, what became of the requests that are in no file."""
    too_large: bool = False
    """Whether the account's queue had no room for it."""


class Listing(NamedTuple):
    """What a search for one of our batches found. Without an id, `certain` says there is none."""

    id: str | None = None
    certain: bool = True


class BatchApi(ABC):
    """Every method that calls the provider tries once, and raises ProviderError."""

    MOST_REQUESTS: ClassVar[int]
    MOST_BYTES: ClassVar[int]
    FRAME: ClassVar[tuple[bytes, bytes, bytes]]
    """What comes before the entries of a batch, between them and after them."""

    def __init__(self, model: RemoteModel) -> None:
        self.model = model

    @abstractmethod
    def entry(self, id: str, path: str, body: dict[str, Any]) -> bytes: ...

    @abstractmethod
    async def create(self, file: Path, path: str, name: str) -> str:
        """Submit the framed entries in `file`, whose ids all start with `name`. Gives its id."""

    @abstractmethod
    async def find(self, name: str, count: int, since: float) -> Listing:
        """Look for a batch whose creation was never confirmed."""

    @abstractmethod
    async def ended(self, id: str) -> Ended | None: ...

    @abstractmethod
    def result(self, line: bytes) -> Result: ...

    async def results(self, path: str) -> AsyncGenerator[Result, None]:
        rest = b""
        async for chunk in self._stream("GET", path):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(bytes.strip, lines):
                yield self.result(line)
        if rest.strip():
            yield self.result(rest)

    async def _call(self, kind: type[T], method: str, path: str, data: Any = None) -> T:
        return decoded(kind, b"".join([part async for part in self._stream(method, path, data)]))

    async def _stream(self, method: str, path: str, data: Any = None) -> AsyncIterator[bytes]:
        import aiohttp

        endpoint, proxy = self.model.endpoint, self.model.proxy
        headers = dict(endpoint.headers)
        if isinstance(data, aiohttp.FormData):
            del headers["Content-Type"]
        client = await connections.session()
        try:
            async with client.request(
                method,
                endpoint.at(path),
                data=data,
                headers=headers,
                proxy=proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=3600, sock_connect=10, sock_read=300),
            ) as response:
                if response.status != 200:
                    text = (await response.content.read(2**16)).decode(errors="replace")
                    failure = classify(response.status, endpoint.scrub(text), response.headers)
                    raise self.model.provider.reclassify(failure)
                async for chunk in response.content.iter_any():
                    yield chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            raise connections.broken(error, proxy) from None


def decoded(kind: type[T], text: bytes) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        message = f"the batch API answered in an unknown shape ({error})"
        raise transient("server", message, lost=True) from None


def batch_api(model: RemoteModel) -> BatchApi:
    if model.provider.batches is None:
        raise no_batches(model.spec.name)
    return model.provider.batches(model)


def no_batches(model: str) -> InputError:
    return InputError(f"{model} has no batch API. Batches need an openai/ or anthropic/ model.")
