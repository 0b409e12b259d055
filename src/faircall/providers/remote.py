"""A chat model behind HTTP, with retries and pacing."""

import asyncio
import copy
import random
from functools import cached_property
from typing import Any, Self

import msgspec

from faircall.core.case import content_hash
from faircall.core.errors import DecisionError
from faircall.core.messages import Reply, Request, Usage
from faircall.providers import connections, wire
from faircall.providers.base import Endpoint, Provider
from faircall.providers.budget import current_claim
from faircall.providers.connections import Response, Transport
from faircall.providers.dialect import Api
from faircall.providers.errors import ProviderError, classify, transient
from faircall.providers.pacing import QUIET, WIDEST, Pacer, Probe, Ticket, pacer_for
from faircall.providers.rate import scarce_quota
from faircall.providers.whole_prompt import PromptCheck, ignores_tools

_ATTEMPTS = 5
_LONGEST_WAIT = 120.0
_MOST_RATE_LIMITS = 50
_LONGEST_SILENCE = 25.0
_USUAL_DEADLINE = 60.0
_LONGEST_QUEUE = 600.0


class RemoteModel:
    """Implements Model. `concurrency` is the first and the largest number of calls at once."""

    def __init__(self, provider: Provider, concurrency: int | None = None) -> None:
        self.provider, self.spec = provider, provider.spec
        self.dialect = provider.dialect(provider.spec)
        self._concurrency = concurrency
        self._transport: Transport = connections.post
        self._probe: Probe | None = self._probe_server

    def through(self, transport: Transport, probe: Probe | None = None) -> Self:
        """The same model, with the same rate limit, on another transport."""
        clone = copy.copy(self)
        clone._transport, clone._probe = transport, probe
        return clone

    async def _probe_server(self) -> None:
        await connections.probe(self.endpoint.at("/models"), self.endpoint.headers, self.proxy)

    @cached_property
    def identity(self) -> str:
        settings = msgspec.structs.replace(self.spec, timeout=None, api_key_env=None)
        return content_hash((settings, self.provider.base_url()))

    @cached_property
    def endpoint(self) -> Endpoint:
        return self.provider.endpoint()

    @cached_property
    def proxy(self) -> str | None:
        return connections.proxy_for(self.endpoint.url)

    @cached_property
    def _prompt_check(self) -> PromptCheck:
        return PromptCheck(self.endpoint, self.proxy)

    @property
    def notes(self) -> list[str]:
        return self.dialect.notes

    def body(self, request: Request) -> dict[str, Any]:
        return wire.encode(request, self.dialect)

    def ceiling(self, request: Request, *, batch: bool = False) -> float | None:
        # No token is shorter than a byte; the rest allows for what providers add around tools.
        sent = len(msgspec.json.encode(body := self.body(request))) + 600
        limits = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        written = max(body.get(key) or 0 for key in limits) or self.dialect.max_tokens(request)
        return self.provider.price(
            Usage(sent, written * (body.get("n") or 1), 0, sent), batch=batch
        )

    def deadline(self, request: Request) -> float:
        """Seconds that one attempt may take, without time spent queued."""
        slow = self.dialect.thinks(request) or request.room > 1 or self.provider.is_slow
        return self.spec.timeout or (180.0 if slow else _USUAL_DEADLINE)

    def path(self, request: Request) -> str:
        return wire.WIRES[self.dialect.api(request)].PATH

    def read(
        self, request: Request, response: Response, *, batch: bool = False, api: Api | None = None
    ) -> Reply:
        """The priced reply in a response from `api`. Raises ProviderError for an error in it."""
        status, headers, raw, latency = response
        try:
            if status != 200:
                raise classify(status, self.endpoint.scrub(raw.decode(errors="replace")), headers)
            reply = wire.decode(request, api or self.dialect.api(request), self.scrubbed(raw))
        except ProviderError as error:
            raise self.provider.reclassify(error) from None
        cost = self.provider.price(reply.usage, batch=batch, tier=reply.tier)
        reply.usage, reply.latency = msgspec.structs.replace(reply.usage, cost=cost), latency
        return reply

    def scrubbed(self, raw: bytes) -> bytes:
        # A placeholder such as "ollama" is no secret, and may well be a word of the reply.
        key = self.endpoint.key or ""
        return raw.replace(key.encode(), b"[key]") if len(key) > 11 else raw

    def adapted(self, request: Request, body: dict[str, Any], error: ProviderError) -> bool:
        """Whether `body` was rejected for something that the next one will be without."""
        return (
            (error.kind == "rejected" or (error.kind, error.status) == ("auth", 403))
            and self.dialect.adapt(request, body, error.complaint)
            and self.body(request) != body
        )

    async def __call__(self, request: Request) -> Reply:
        await connections.session()  # Loading the client must not count as the server's time.
        start = self._concurrency or self.provider.start_concurrency
        pacer = pacer_for(self._limit, start, self._concurrency or WIDEST)
        claim = current_claim.get()
        first_sent: float | None = None
        failures = rate_limits = 0
        while True:
            ticket = await pacer.acquire(first_sent)
            first_sent = ticket.sent if first_sent is None else first_sent
            try:
                body = self.body(request)
                if reply := await self._attempt(request, body, pacer, ticket, first_sent):
                    return reply
                continue
            except ProviderError as caught:
                error = caught
                if claim:
                    claim.lost = error.lost
                if self.adapted(request, body, error):
                    continue
                if request.tools and error.complaint.words.endswith("does not support tools"):
                    raise ignores_tools(self.spec.name) from None
                if fatal := self._fatal_error(error, pacer, ticket, retried=failures > 0):
                    pacer.fail_waiting(fatal)
                    raise fatal from None
            finally:
                pacer.release()
            # Neither a wait for one's turn nor an outage is a failure of this request.
            if error.kind == "rate_limit":
                rate_limits += 1
            elif not (failures and pacer.is_interrupted):
                failures += 1
            # While others get through, a failure is likely bad luck, and trying on delays no one.
            others_succeed = pacer.last_success > first_sent and pacer.in_flight > 0
            spent = failures >= _ATTEMPTS * (2 if others_succeed else 1)
            admits_some = pacer.has_worked or pacer.in_flight > 0
            spent |= rate_limits >= (_MOST_RATE_LIMITS if admits_some else _ATTEMPTS)
            wait = error.wait
            if wait is None:
                doublings = min(rate_limits, 6) if error.kind == "rate_limit" else min(failures, 4)
                wait = 0.1 * 2**doublings * random.uniform(0.5, 1)
            if not error.retry or spent or wait > _LONGEST_WAIT:
                raise self.explained(error)
            await asyncio.sleep(wait)
            if claim:
                await claim.cover()

    @cached_property
    def _limit(self) -> str:
        """Providers count for each key and model, whatever the settings."""
        found = self.endpoint
        return content_hash((found.url, found.headers, self.spec.id))

    async def _attempt(
        self, request: Request, body: dict[str, Any], pacer: Pacer, ticket: Ticket, since: float
    ) -> Reply | None:
        """None if the server turned out to need the request in another form."""
        api, deadline = self.dialect.api(request), self.deadline(request)
        url = self.endpoint.at(self.path(request), versioned=api != "ollama")
        response = await self._send(url, body, deadline, pacer, ticket, since)
        reply = self.read(request, response, api=api)
        sent, received = reply.usage.input_tokens or 0, reply.usage.output_tokens or 0
        known, below = self.provider.quota_headers, 2 * pacer.in_flight + 1
        quota = scarce_quota(response.headers, known, sent, received, below)
        pacer.succeeded(ticket, deadline, quota)
        whole = await self._prompt_check.passes(request, body, response, reply, self.dialect)
        return reply if whole else None

    async def _send(
        self,
        url: str,
        body: dict[str, Any],
        deadline: float,
        pacer: Pacer,
        ticket: Ticket,
        since: float,
    ) -> Response:
        """One POST, given up at the deadline, or sooner if the endpoint seems to be dead."""
        loop = asyncio.get_running_loop()
        expects_speed = not self.spec.timeout and deadline <= _USUAL_DEADLINE
        probe = None if self.spec.timeout or expects_speed else self._probe
        since = since if pacer.last_heard is None else ticket.sent
        silent = False

        def check() -> None:
            nonlocal silent
            if silent := expects_speed and pacer.is_silent(ticket):
                limit.reschedule(0)

        async def listen(probe: Probe) -> None:
            nonlocal silent
            await asyncio.sleep(since + QUIET - loop.time())
            await pacer.health.lost(probe)
            if silent := not limit.expired():
                limit.reschedule(0)

        def keep_alive() -> None:
            watch.cancel()
            pacer.heard()
            if not (self.spec.timeout or limit.expired()):
                limit.reschedule(min(loop.time(), ticket.sent + _LONGEST_QUEUE) + deadline)

        outer = connections.on_keep_alive.set(keep_alive)
        watch = (
            loop.create_task(listen(probe))
            if probe
            else loop.call_at(since + _LONGEST_SILENCE, check)
        )
        try:
            async with asyncio.timeout(deadline) as limit:
                data = msgspec.json.encode(body)
                response = await self._transport(url, self.endpoint.headers, self.proxy, data)
        except TimeoutError:
            waited = f"no answer in {_LONGEST_SILENCE if silent else deadline:g} s"
            raise transient("unreachable" if silent else "timeout", waited, lost=True) from None
        finally:
            watch.cancel()
            connections.on_keep_alive.reset(outer)
        pacer.heard()
        return response

    def _fatal_error(
        self, error: ProviderError, pacer: Pacer, ticket: Ticket, *, retried: bool
    ) -> DecisionError | None:
        """Tell the pacer of a failure. Returns an error if no request can succeed any more."""
        if (error.kind, error.status) == ("auth", 403) and pacer.has_worked:
            error.kind = "rejected"  # The key is good, so a firewall or a filter took offence.
        if error.fatal:
            return self.explained(error)
        if error.kind == "rate_limit":
            wait = 1.0 if error.wait is None else error.wait
            pacer.limited(ticket, min(wait, _LONGEST_WAIT))
            hopeless = wait > _LONGEST_WAIT or pacer.is_exhausted
            return self.explained(error, "unreachable") if hopeless else None
        if not error.retry:
            return None
        cut_off = error.kind == "connection"
        busy = cut_off or error.status in (503, 529)
        pacer.failed(ticket, overloaded=busy, suspect=not retried or (cut_off and not error.lost))
        if error.kind == "timeout":
            pacer.timed_out(ticket)
        return self.explained(error, "unreachable") if pacer.is_down else None

    def explained(self, error: ProviderError, kind: str | None = None) -> DecisionError:
        """The error as a user should see it, perhaps as another kind: place, cause and remedy."""
        again = "then run the same command again."
        remedy = {
            "auth": f"Check the key in {self.endpoint.key_variable or 'api_key_env'}.",
            "billing": f"Add credit or raise the spending limit, {again}",
            "unknown_model": "Check the model's name and the address.",
            "connection": "Check the address, and that the server is running.",
            "unreachable": "Check the address and the server; if it is only slow, set `timeout`.",
            "timeout": "If the model is only slow, raise its `timeout`.",
            "rate_limit": f"Wait until the rate limit has lifted, {again}",
            "server": f"Wait until the server has recovered, {again}" if kind else "",
        }.get(error.kind, "")
        cause = self.endpoint.scrub(error.message).rstrip(".")
        message = f"{self.spec.name} at {self.endpoint.host}: {cause}. {remedy}".strip()
        return DecisionError(kind or error.kind, message, error.reply)
