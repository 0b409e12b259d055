"""One connection pool for each event loop, closed when the loop shuts down."""

import asyncio
import os
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from faircall.core.errors import InputError

if TYPE_CHECKING:
    from aiohttp import ClientSession

_Pool = tuple["ClientSession", AsyncGenerator["ClientSession", None]]
_pools: dict[tuple[int, asyncio.AbstractEventLoop], _Pool] = {}


async def session() -> "ClientSession":
    key = (os.getpid(), asyncio.get_running_loop())
    if key not in _pools:
        owner = _own(key)
        _pools[key] = (await anext(owner), owner)
    return _pools[key][0]


async def _own(key: tuple[int, asyncio.AbstractEventLoop]) -> AsyncGenerator["ClientSession", None]:
    """A suspended generator is the one thing that a loop tidies up on its way out."""
    import aiohttp

    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=300),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),
        ) as client:
            yield client
    finally:
        _pools.pop(key, None)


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
