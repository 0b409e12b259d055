"""Build the aiohttp application, and run it."""

import asyncio
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from faircall.core.errors import InputError, excerpt, listing
from faircall.guard import Guard
from faircall.guard.holdback import HOLD, Unit
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import chat_backend
from faircall.providers.remote import RemoteModel
from faircall.server.guards import OutputGuard
from faircall.server.history import InputGuard
from faircall.server.loops import refuse_own_address
from faircall.server.middleware import TOKEN_VARIABLE, Admission, is_loopback
from faircall.server.openapi import document
from faircall.server.proxy import Proxy
from faircall.server.records import Records
from faircall.server.replies import HttpError, Result, json_body, json_reply
from faircall.server.upstream import Upstream

_TRUST = ("system", "schemas", "assistant", "tool", "none")
_CALLED = web.AppKey("called", dict[str, str])
"""The addresses that the server calls, each under the name of its user."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Setup:
    """The options of `faircall serve`. The proxy's guards are offered as checks too."""

    checks: Sequence[Decision] = ()
    inputs: Sequence[Decision] = ()
    outputs: Sequence[Decision] = ()
    upstream: str | None = None
    upstream_key_env: str | None = None
    trusted: Sequence[str] = ()
    unit: Unit = "sentence"
    hold: int = HOLD
    host: str = "127.0.0.1"
    port: int = 8400
    token: str | None = None
    max_body: int = 2**20
    max_in_flight: int = 1024
    drain: float = 30.0
    log: Path | None = None

    def __post_init__(self) -> None:
        if not (self.checks or self.inputs or self.outputs):
            raise InputError("There is nothing to serve. Name a definition.")
        if not self.token and not is_loopback(self.host):
            raise InputError(
                f"Other machines could reach {self.host or 'every address'}, so it needs a bearer "
                f"token. Set {TOKEN_VARIABLE} to a long random text."
            )
        if bool(self.upstream) != bool(self.inputs or self.outputs):
            raise InputError("The proxy needs --upstream, and an --input or --output guard.")
        if unknown := set(self.trusted) - set(_TRUST):
            raise InputError(f'--trust is "{min(unknown)}". Use {listing(_TRUST)}.')

    @property
    def trusted_parts(self) -> set[str]:
        """`trusted` adds to what the application writes itself, unless it holds "none"."""
        return {*self.trusted, *(() if "none" in self.trusted else ("system", "schemas"))}

    @property
    def decisions(self) -> dict[str, Decision]:
        found: dict[str, Decision] = {}
        for decision in (*self.checks, *self.inputs, *self.outputs):
            if found.setdefault(decision.name, decision).hash != decision.hash:
                raise InputError(f'Two definitions are named "{decision.name}". Rename one file.')
        return found


def application(setup: Setup) -> web.Application:
    """Loads every model first, so that a server that answers is ready."""
    decisions = setup.decisions
    admission = Admission(setup.token, setup.max_in_flight, setup.max_body)
    records = Records(decisions, setup.log, lambda: admission.in_flight)
    guards = {name: Guard(each, on_check=records.note) for name, each in decisions.items()}
    described = document(decisions.values(), proxy=bool(setup.upstream), token=bool(setup.token))

    @web.middleware
    async def admitted(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await admission.admit(request, handler)
        records.responses.labels(response.status).inc()
        return response

    async def check(request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in guards:
            problem = f'There is no guard "{excerpt(name)}". Use {listing(guards)}.'
            raise HttpError(404, "no_guard", problem)
        inputs = await json_body(request)
        return json_reply(Result.of(await guards[name].acheck(None, **inputs)))

    async def health(request: web.Request) -> web.Response:
        return json_reply({"status": "ok"})

    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(records.registry), headers=headers)

    async def openapi(request: web.Request) -> web.Response:
        return json_reply(described)

    app = web.Application(middlewares=[admitted], client_max_size=setup.max_body)
    app.router.add_post("/v1/check/{name}", check)
    app.router.add_get("/health", health)
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/openapi.json", openapi)
    app[_CALLED] = {
        f"The model of {name}": model.endpoint.url
        for name, each in decisions.items()
        if (chat := chat_backend(each))
        and chat.remote
        and isinstance(model := chat.describe(), RemoteModel)
    }
    if setup.upstream:
        upstream = Upstream(setup.upstream, setup.upstream_key_env)
        app[_CALLED]["The upstream"] = upstream.url
        messages = [each.guard.message for each in setup.outputs]
        before, after = (
            Guard(*(guards[each.name] for each in side)) if side else None
            for side in (setup.inputs, setup.outputs)
        )
        proxy = Proxy(
            upstream,
            InputGuard(before, setup.trusted_parts, messages) if before else None,
            OutputGuard(after, setup.unit, setup.hold) if after else None,
        )
        app.router.add_post("/v1/chat/completions", proxy.handle)
    return app


def serve(setup: Setup, ready: Callable[[str], object]) -> None:
    """Tell `ready` the address, and serve until SIGINT or SIGTERM. Then finish what has begun."""
    _allow_more_sockets()
    asyncio.run(_run(application(setup), setup, ready))


async def _run(app: web.Application, setup: Setup, ready: Callable[[str], object]) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    runner = web.AppRunner(
        # aiohttp waits this long twice before it cancels a handler; and 0 would mean for ever.
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=setup.drain / 2 or 0.001,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, setup.host, setup.port, backlog=2048).start()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {setup.host}, port {setup.port}: {error.strerror}. "
                "Choose another with --host or --port."
            ) from None
        for name, url in app[_CALLED].items():
            refuse_own_address(name, url, runner.addresses)
        host = f"[{setup.host}]" if ":" in setup.host else setup.host
        ready(f"http://{host}:{runner.addresses[0][1]}")
        await stop.wait()
    finally:
        await runner.cleanup()


def _allow_more_sockets() -> None:
    """Each check in flight holds two, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
