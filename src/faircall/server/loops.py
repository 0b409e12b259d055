"""Keep a server from calling itself, directly or through other proxies."""

import re
import socket
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address
from secrets import token_hex
from typing import Any
from urllib.parse import urlsplit

from faircall.core.errors import InputError
from faircall.server.replies import NO_RETRY, HttpError

_HEADER = "X-Faircall-Via"
_MOST_HOPS = 8


class Via:
    """Each proxy adds a random name to a header, and refuses a request that already holds it."""

    def __init__(self) -> None:
        self._name = token_hex(8)

    def onward(self, received: Mapping[str, str]) -> dict[str, str]:
        """The header to send upstream. Raises HttpError for a request that has come round."""
        names = re.findall(r"\b[0-9a-f]{16}\b", received.get(_HEADER, ""))
        if self._name in names or len(names) >= _MOST_HOPS:
            problem = "The request came back to a proxy that sent it on. Check each --upstream."
            failure = HttpError(508, "loop", problem)
            failure.headers = NO_RETRY
            raise failure
        return {_HEADER: ", ".join([*names, self._name])}


def refuse_own_address(name: str, url: str, listening: Iterable[tuple[Any, ...]]) -> None:
    """Raise InputError if `url` leads to one of the socket addresses `listening`."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    for host, own_port, *_ in listening:
        if own_port == port and any(_reaches(to, host) for to in _resolved(parts.hostname)):
            raise InputError(
                f"{name} is at {parts.hostname}, port {port}, which is this server's own address. "
                "Set OPENAI_BASE_URL to the proxy only in the application, or change --upstream "
                "or --port."
            )


def _resolved(host: str | None) -> list[IPv4Address | IPv6Address]:
    try:
        found = [ip_address(each[4][0]) for each in socket.getaddrinfo(host, None)]
    except OSError:
        return []
    return [(isinstance(each, IPv6Address) and each.ipv4_mapped) or each for each in found]


def _reaches(target: IPv4Address | IPv6Address, host: str) -> bool:
    own = ip_address(host)
    if target.version != own.version:
        return False
    if not own.is_unspecified:
        # A connection to the wildcard address goes to loopback.
        return target == own or (target.is_unspecified and host in ("127.0.0.1", "::1"))
    # Only an address of this machine can be bound.
    with socket.socket(socket.AF_INET if own.version == 4 else socket.AF_INET6) as trial:
        try:
            trial.bind((str(target), 0))
        except OSError:
            return False
    return True
