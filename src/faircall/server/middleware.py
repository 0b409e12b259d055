"""Authenticate requests and limit how many run at once."""

import asyncio
import hmac
import time
from dataclasses import dataclass
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

from faircall.core.errors import InputError
from faircall.server.replies import HttpError, json_reply

TOKEN_VARIABLE = "FAIRCALL_TOKEN"
_LONGEST_QUEUE = 2.0


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _overloaded() -> HttpError:
    return HttpError(503, "overloaded", "Too many requests are in flight. Try again shortly.")


@dataclass(repr=False)
class Admission:
    token: str | None
    most_in_flight: int
    largest_body: int
    in_flight: int = 0

    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Run `handler` if the request is authorised and within limits, else give a JSON error."""
        try:
            if request.path != "/health":
                self._authenticate(request)
            if request.method != "POST":
                return await handler(request)
            return await self._limited(request, handler)
        except HttpError as raised:
            failure = raised
        except InputError as error:
            failure = HttpError(400, "bad_input", str(error))
        except web.HTTPRequestEntityTooLarge:
            failure = self._too_large()
        except web.HTTPClientError as error:
            failure = HttpError(error.status, "no_route", f"{error.reason}. See /openapi.json.")
        return json_reply(failure.body, failure.status, failure.headers)

    def _authenticate(self, request: web.Request) -> None:
        if self.token:
            scheme, _, sent = request.headers.get("Authorization", "").partition(" ")
            right = hmac.compare_digest(sent.strip().encode(errors="replace"), self.token.encode())
            if scheme.lower() != "bearer" or not right:
                raise HttpError(401, "bad_token", f"Send {TOKEN_VARIABLE} as a bearer token.")
            return
        # A web page can reach loopback through its visitor's browser: directly, which shows in
        # Origin, or by pointing its own name here, which shows in Host.
        host = request.host
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if "Origin" in request.headers or not is_loopback(name):
            problem = f"Web pages and other hosts are refused unless {TOKEN_VARIABLE} is set."
            raise HttpError(403, "not_local", problem)

    async def _limited(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (request.content_length or 0) > self.largest_body:
            raise self._too_large()
        if self.in_flight >= self.most_in_flight:
            raise _overloaded()
        self.in_flight += 1
        try:
            # A check in process never yields, so its queue shows only as a wait for the loop.
            arrived = time.monotonic()
            await asyncio.sleep(0)
            if time.monotonic() - arrived > _LONGEST_QUEUE:
                raise _overloaded()
            return await handler(request)
        finally:
            self.in_flight -= 1

    def _too_large(self) -> HttpError:
        problem = f"The body is over the limit of {self.largest_body:,} bytes (--max-body)."
        return HttpError(413, "too_large", problem)
