"""One connection pool for each event loop, closed when the loop shuts down."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from faircall.core.errors import InputError
from faircall.providers.errors import ProviderError, transient

if TYPE_CHECKING:
    from aiohttp import ClientSession

_Pool = tuple["ClientSession", AsyncGenerator["ClientSession", None]]
_pools: dict[tuple[int, asyncio.AbstractEventLoop], _Pool] = {}
_LARGEST_REPLY = 32 * 2**20


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    latency: float


Transport = Callable[[str, dict[str, str], str | None, bytes], Awaitable[Response]]
"""Makes one POST, as `post` does, or raises ProviderError. The caller keeps the deadline."""

on_keep_alive: ContextVar[Callable[[], None] | None] = ContextVar("on_keep_alive", default=None)
"""Where set, `post` calls it for the white space that a server sends while a request is queued."""


async def post(url: str, headers: dict[str, str], proxy: str | None, data: bytes) -> Response:
    """The Transport of this process. A redirect is not followed: it would take the key along."""
    import aiohttp

    client = await session()
    started = time.perf_counter()
    try:
        async with client.post(
            url, data=data, headers=headers, proxy=proxy, allow_redirects=False
        ) as response:
            body = bytearray()
            while chunk := await response.content.readany():
                if not body and chunk.isspace():
                    if alive := on_keep_alive.get():
                        alive()
                    continue
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise ProviderError("unreadable", "the reply is longer than 32 MB")
    except aiohttp.ClientError as error:
        raise broken(error, proxy) from None
    return Response(response.status, response.headers, bytes(body), time.perf_counter() - started)


async def get(url: str, headers: dict[str, str], proxy: str | None) -> bytes:
    """A small page about the server. Empty unless it comes soon, and with status 200."""
    import aiohttp

    client = await session()
    with suppress(aiohttp.ClientError, TimeoutError):
        async with (
            asyncio.timeout(10),
            client.get(url, headers=headers, proxy=proxy, allow_redirects=False) as response,
        ):
            return await response.read() if response.status == 200 else b""
    return b""


async def probe(url: str, headers: dict[str, str], proxy: str | None) -> None:
    """Wait for any response to a GET, or for a connection error, which the calls also get."""
    import aiohttp

    # Not from the pool, where it could queue behind the calls that it is asking about.
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", url, headers=headers, proxy=proxy, allow_redirects=False):
            return


def broken(error: Exception, proxy: str | None) -> ProviderError:
    """A failure of the connection, without the proxy's address, which may hold a password."""
    import aiohttp

    text = str(error) or type(error).__name__
    unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    text = text.replace(proxy, "the proxy") if proxy else text
    return transient("connection", text, lost=not unsent)


async def session() -> "ClientSession":
    key = (os.getpid(), asyncio.get_running_loop())
    if key not in _pools:
        owner = _own(key)
        _pools[key] = (await anext(owner), owner)
    return _pools[key][0]


async def _own(key: tuple[int, asyncio.AbstractEventLoop]) -> AsyncGenerator["ClientSession", None]:
    """Hold the session in an async generator, since a loop closes those when it shuts down."""
    import aiohttp

    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=_most_sockets(), ttl_dns_cache=300),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),
        ) as client:
            yield client
    finally:
        _pools.pop(key, None)


def _most_sockets() -> int:
    """Leave some file descriptors for the store and the case files. 0 is no limit."""
    if sys.platform == "win32":
        return 0
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return allowed * 3 // 4 if 0 < allowed < 20_000 else 0


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names. aiohttp would look it up, slowly, on every call."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    if proxy.startswith("socks"):
        raise InputError("SOCKS proxies are not supported. Set HTTPS_PROXY to an HTTP proxy.")
    return proxy if "://" in proxy else f"http://{proxy}"
