"""A chat model behind HTTP, with retries and pacing."""

import asyncio
import random
import time
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from faircall.core.case import content_hash
from faircall.core.chat import Reply, Request, Usage
from faircall.core.definition import ModelSpec
from faircall.core.errors import DecisionError
from faircall.models import connections, wire
from faircall.models.dialect import Dialect
from faircall.models.endpoints import Endpoint, base_url, endpoint
from faircall.models.pacing import WIDEST, Pacer, Ticket
from faircall.models.prices import price
from faircall.models.quota import scarce_quota
from faircall.models.refusals import ProviderError, classify, transient

_ATTEMPTS = 5
_LONGEST_WAIT = 120.0
_FIRST_ANSWER = 25.0
_LARGEST_REPLY = 32 * 2**20


class RemoteModel:
    """Implements Model. `concurrency` fixes the widest window, which otherwise starts at 128."""

    def __init__(self, spec: ModelSpec, concurrency: int | None = None) -> None:
        self.spec = spec
        self.dialect = Dialect(spec)
        self._concurrency = concurrency
        self._pacers: WeakKeyDictionary[asyncio.AbstractEventLoop, Pacer] = WeakKeyDictionary()

    @cached_property
    def identity(self) -> str:
        settings = msgspec.structs.replace(self.spec, timeout=None, api_key_env=None)
        return content_hash((settings, base_url(self.spec)))

    @cached_property
    def endpoint(self) -> Endpoint:
        return endpoint(self.spec)

    @cached_property
    def proxy(self) -> str | None:
        return connections.proxy_for(self.endpoint.url)

    @property
    def notes(self) -> list[str]:
        return self.dialect.notes

    def body(self, request: Request) -> dict[str, Any]:
        return wire.encode(request, self.dialect)

    def ceiling(self, request: Request) -> float | None:
        # No token is shorter than a byte; the rest allows for what providers add around tools.
        sent = len(msgspec.json.encode(self.body(request))) + 600
        return price(self.spec, Usage(sent, self.dialect.max_tokens(request), 0, sent))

    def deadline(self, request: Request) -> float:
        """Seconds that one attempt may take, without time spent queued."""
        slow = self.dialect.thinks(request) or self.spec.provider == "ollama"
        return self.spec.timeout or (180.0 if slow else 60.0)

    async def __call__(self, request: Request) -> Reply:
        pacer = self._pacer()
        failures = limits = 0
        while True:
            ticket = await pacer.acquire()
            body = self.body(request)
            try:
                return await self._attempt(request, body, pacer, ticket)
            except ProviderError as caught:
                error = caught
                if error.kind == "rate_limit":
                    pacer.limited(ticket, min(error.wait or 1.0, _LONGEST_WAIT))
                elif error.retry:
                    overloaded = error.kind != "server" or error.status in (503, 529)
                    pacer.failed(ticket, overloaded=overloaded)
                down = error.retry and error.kind != "rate_limit" and pacer.is_down
                if error.fatal or down:
                    final = self._explained(error, "unreachable" if down else error.kind)
                    pacer.turn_away(final)
                    raise final from None
            finally:
                pacer.release()
            if error.kind == "rejected" and self.dialect.adapt(request, body, error.reply or ""):
                continue
            # Being told to wait is no failure of this request while others get through.
            if error.kind == "rate_limit" and (pacer.last_success or 0) > ticket.sent - 60 > -60:
                limits += 1
            else:
                failures += 1
            wait = error.wait or 0.1 * 2 ** min(failures + limits, 6) * random.uniform(0.5, 1)
            if not error.retry or failures >= _ATTEMPTS or limits >= 50 or wait > _LONGEST_WAIT:
                raise self._explained(error, error.kind)
            await asyncio.sleep(wait)

    def _pacer(self) -> Pacer:
        loop = asyncio.get_running_loop()
        if loop not in self._pacers:
            for closed in [old for old in self._pacers if old.is_closed()]:
                del self._pacers[closed]
            start = 4 if self.spec.provider == "ollama" else 128
            self._pacers[loop] = Pacer(self._concurrency or start, self._concurrency or WIDEST)
        return self._pacers[loop]

    async def _attempt(
        self, request: Request, body: dict[str, Any], pacer: Pacer, ticket: Ticket
    ) -> Reply:
        import aiohttp

        client = await connections.session()
        url = self.endpoint.url + wire.WIRES[self.dialect.api(request)].PATH
        deadline = self.deadline(request)
        never_heard = pacer.last_success is None and not self.spec.timeout and deadline <= 60
        loop = asyncio.get_running_loop()
        started = time.perf_counter()
        try:
            async with asyncio.timeout(deadline) as limit:
                watch = (
                    loop.call_later(_FIRST_ANSWER, _give_up, pacer, limit) if never_heard else None
                )
                try:
                    async with client.post(
                        url,
                        data=msgspec.json.encode(body),
                        headers=self.endpoint.headers,
                        proxy=self.proxy,
                        allow_redirects=False,
                    ) as response:
                        raw = bytearray()
                        while len(raw) <= _LARGEST_REPLY and (
                            chunk := await response.content.readany()
                        ):
                            raw += chunk
                finally:
                    if watch:
                        watch.cancel()
        except aiohttp.ClientError as error:
            raise transient("connection", _without_proxy(error, self.proxy)) from None
        except TimeoutError:
            waited = f"no answer in {time.perf_counter() - started:.3g} s"
            if never_heard and pacer.last_success is None:
                raise ProviderError("unreachable", waited) from None
            raise transient("timeout", waited) from None
        latency = time.perf_counter() - started
        if response.status != 200:
            text = self.endpoint.scrub(raw.decode(errors="replace"))
            raise classify(response.status, text, response.headers)
        if self.endpoint.key and len(self.endpoint.key) > 11 and self.endpoint.key.encode() in raw:
            raw = raw.replace(self.endpoint.key.encode(), b"[key]")
        reply = wire.decode(request, self.dialect, bytes(raw))
        pacer.succeeded(ticket, deadline)
        sent, received = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
        if quota := scarce_quota(response.headers, sent, received, below=pacer.in_flight):
            pacer.advise(quota)
        reply.latency = latency
        reply.usage = msgspec.structs.replace(reply.usage, cost=price(self.spec, reply.usage))
        return reply

    def _explained(self, error: ProviderError, kind: str) -> DecisionError:
        remedy = {
            "auth": f"Check the key in {self.endpoint.key_variable or 'api_key_env'}.",
            "billing": "Add credit or raise the spending limit, then run the same command again.",
            "unknown_model": "Check the model's name and the address.",
            "unreachable": "Check the address and the server; if it is only slow, set `timeout`.",
            "timeout": "If the model is only slow, raise its `timeout`.",
        }.get(kind, "")
        cause = self.endpoint.scrub(error.message).rstrip(".")
        message = f"{self.spec.name} at {self.endpoint.host}: {cause}. {remedy}".strip()
        return DecisionError(kind, message, error.reply)


def _give_up(pacer: Pacer, limit: asyncio.Timeout) -> None:
    """End an attempt early if the endpoint has still not answered anyone."""
    if pacer.last_success is None:
        limit.reschedule(0)


def _without_proxy(error: Exception, proxy: str | None) -> str:
    """A proxy's address may hold a password."""
    text = str(error) or type(error).__name__
    return text.replace(proxy, "the proxy") if proxy else text
