"""The review page's server. It listens on loopback, and answers only the page that it served."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from faircall.core.errors import FaircallError, InputError
from faircall.datasets.editing import FileChanged
from faircall.review.session import Session

T = TypeVar("T")

_HERE = Path(__file__).parent
_FILES = {
    "/": (_HERE / "page.html", "text/html"),
    "/base.css": (_HERE.parent / "report" / "html" / "base.css", "text/css"),
    "/page.css": (_HERE / "page.css", "text/css"),
    **{f"/{script.name}": (script, "text/javascript") for script in _HERE.glob("*.js")},
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Move(msgspec.Struct):
    at: int = 0
    near: str | None = None


class _Label(msgspec.Struct):
    id: str
    version: str
    expected: float | str | list[str]
    also_ok: list[float | str | list[str]] = []


class _Note(msgspec.Struct):
    id: str
    version: str
    text: str


@asynccontextmanager
async def serving(session: Session, port: int = 0) -> AsyncIterator[str]:
    """Serve the page while the block lasts. Gives its address, which holds the secret."""
    secret = secrets.token_urlsafe(16)
    runner = web.AppRunner(_application(session, secret), access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise InputError(f"Port {port} cannot be used: {cause}. Give another.") from None
        # A browser keeps what follows "#" out of every request, and so out of every log.
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/#{secret}"
    finally:
        await runner.cleanup()


def _application(session: Session, secret: str) -> web.Application:
    def label(given: _Label) -> dict[str, Any]:
        session.label(given.id, given.version, given.expected, given.also_ok)
        return session.view(1, given.id)

    def note(given: _Note) -> dict[str, Any]:
        session.note(given.id, given.version, given.text)
        return session.view(0, given.id)

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        if problem := _why_forbidden(request, secret):
            response: web.StreamResponse = _json({"error": problem}, 403)
        else:
            response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    application = web.Application(middlewares=[guarded])
    for path in _FILES:
        application.router.add_get(path, _file)
    for name, call in {
        "about": _call(dict, lambda _: session.about()),
        "view": _call(_Move, lambda move: session.view(move.at, move.near)),
        "figures": _call(dict, lambda _: session.figures()),
        "label": _call(_Label, label),
        "note": _call(_Note, note),
        "undo": _call(dict, lambda _: session.view(0, session.undo())),
    }.items():
        application.router.add_post(f"/api/{name}", call)
    return application


def _why_forbidden(request: web.Request, secret: str) -> str | None:
    # Another site can point a name of its own at this machine, but cannot send these names.
    host = request.headers.get("Host", "")
    if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
        return "This page is served as 127.0.0.1 or localhost only."
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return "Other sites cannot use this page."
    given = request.headers.get("Authorization", "").encode(errors="replace")
    if request.path in _FILES or secrets.compare_digest(given, f"Bearer {secret}".encode()):
        return None
    return "Open the whole address that `faircall review` printed, with the part after #."


async def _file(request: web.Request) -> web.Response:
    path, kind = _FILES[request.path]
    return web.Response(body=path.read_bytes(), content_type=kind, charset="utf-8")


def _call(kind: type[T], work: Callable[[T], Any]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            given = msgspec.json.decode(await request.read(), type=kind)
        except (ValueError, RecursionError) as error:
            return _json({"error": f"The request cannot be read: {error}."}, 400)
        try:
            return _json(await asyncio.to_thread(work, given))
        except FaircallError as error:
            return _json({"error": str(error)}, 409 if isinstance(error, FileChanged) else 400)

    return handle


def _json(value: Any, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")
