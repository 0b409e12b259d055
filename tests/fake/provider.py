"""The fake provider: it records each request, checks it, and replies as the test says."""

import asyncio
import json
from contextlib import suppress
from itertools import chain, repeat

from aiohttp import web
from multidict import CIMultiDict

from .answer import Answer, as_answer, complete
from .anthropic_rules import CURRENT_VERSION, check_anthropic
from .errors import ReasoningExtraction, Violation, error_body, parameter_error, require
from .ollama import TOO_LONG, check_ollama
from .openai_rules import check_openai
from .replies import render
from .seen import Seen
from .server import Server
from .streams import chat_events

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
ROUTES = {
    **{path: api for api, path in PATHS.items()},
    "/openai/v1/chat/completions": "chat",
    "/openai/v1/responses": "responses",
    "/openrouter/v1/chat/completions": "chat",
    "/ollama/v1/chat/completions": "chat",
    "/ollama/api/chat": "ollama",
    "/open/v1/chat/completions": "chat",
}
RULES = {"messages": check_anthropic, "ollama": check_ollama}
KEY_HEADERS = {"azure": "api-key", "anthropic": "x-api-key"}


class Provider:
    """Serves every provider's API while its `with` block lasts.

    `routes(app, provider)` may add endpoints before the start. An exception raised while
    replying gives the client a 500, and is raised again at the end of the block.
    """

    key = "sk-fake-0123456789abcdefghijklmn"

    def __init__(self, routes=None):
        self.requests = []
        self.rejected = []
        self.strict = True
        self.latency = 0
        self.ollama_context = None
        """The most tokens that Ollama takes in a prompt."""
        self.peak = 0
        self._routes = routes
        self._refused = []
        self._in_flight = 0
        self._crash = None
        self.always()

    def __enter__(self):
        app = web.Application(client_max_size=256 * 2**20)
        for path in ROUTES:
            app.router.add_post(path, self._handle)
        if self._routes:
            self._routes(app, self)
        self._server = Server(app)
        self.url = self._server.url
        return self

    def __exit__(self, *exception):
        self._server.stop()
        if self._crash:
            raise self._crash

    @property
    def env(self):
        vendors = ("OPENAI", "ANTHROPIC", "AZURE_OPENAI", "OPENROUTER")
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "AZURE_OPENAI_ENDPOINT": self.url,
            "OPENROUTER_BASE_URL": f"{self.url}/openrouter/v1",
            "OLLAMA_BASE_URL": f"{self.url}/ollama/v1",
            **{f"{vendor}_API_KEY": self.key for vendor in vendors},
        }

    def respond(self, behaviour):
        """Replies with `behaviour(seen)`: an Answer, a str (text) or a dict (JSON).

        It runs on the server's loop, so it should wait by `Answer(delay=...)` and never block.
        """
        self._behaviour = behaviour

    def always(self, *args, **kwargs):
        self.script(Answer(*args, **kwargs))

    def script(self, *answers):
        """Gives the answers to accepted requests in order, then repeats the last."""
        remaining = chain(answers, repeat(answers[-1]))
        self.respond(lambda seen: next(remaining))

    def refuse(self, *keys):
        """Answers 400 to a body with one of these keys, without counting it as rejected."""
        self._refused.extend(keys)

    def answer(self, api, body, path=None):
        """The (status, body) for a request with valid headers, without HTTP or delay."""
        headers = {"authorization": f"Bearer {self.key}", "anthropic-version": CURRENT_VERSION}
        seen = Seen(api, path or PATHS[api], CIMultiDict(headers), body)
        answer = self._decide(seen)
        return answer.status, _body(seen, answer)

    async def _handle(self, request):
        self._in_flight += 1
        self.peak = max(self.peak, self._in_flight)
        try:
            body = _parse(await request.read())
            seen = Seen(ROUTES[request.path], request.path, request.headers.copy(), body)
            answer = self._decide(seen)
            await asyncio.sleep(self.latency + answer.delay)
            return await _send(request, seen, answer)
        except ConnectionError:
            raise
        except Exception as crash:
            self._crash = self._crash or crash
            return web.Response(status=500, text=f"The fake failed: {crash!r}")
        finally:
            self._in_flight -= 1

    def _decide(self, seen):
        self.requests.append(seen)
        objection = self._check_key(seen) or self._check_rules(seen) or self._check_refused(seen)
        return objection or as_answer(self._behaviour(seen))

    def _check_key(self, seen):
        bearer = seen.headers.get("authorization", "").removeprefix("Bearer ")
        sent = seen.headers.get(KEY_HEADERS.get(seen.vendor, ""), bearer)
        if sent == self.key or seen.vendor in ("ollama", "open"):
            return None
        return Answer(status=401, error={"message": f"Incorrect API key provided: {sent}."})

    def _check_rules(self, seen):
        if not self.strict:
            return None
        try:
            require(seen.body, "body", "expected a JSON object with parameters")
            RULES.get(seen.api, check_openai)(seen)
        except Violation as fault:
            self.rejected.append(f"{seen.path}, {seen.model}: {fault}")
            if isinstance(fault, ReasoningExtraction):
                return Answer(ending="refusal", error={"category": "reasoning_extraction"})
            error = parameter_error(seen, fault.param, str(fault), fault.code)
            return Answer(status=400, error=error)
        return None

    def _check_refused(self, seen):
        limit = self.ollama_context if seen.api == "ollama" else None
        if limit and complete(Answer(), seen).usage[0] > limit:
            return Answer(status=400, error={"message": TOO_LONG})
        for key in self._refused:
            if key in seen.body:
                message = f"Unsupported parameter: '{key}' is not supported with this model."
                error = parameter_error(seen, key, message, "unsupported_parameter")
                return Answer(status=400, error=error)
        return None


def _parse(data):
    with suppress(ValueError):
        if isinstance(body := json.loads(data), dict):
            return body
    return {}


def _body(seen, answer):
    if answer.raw is not None:
        return answer.raw
    if answer.status >= 400:
        return error_body(seen, answer.status, answer.error or {})
    return render(seen, complete(answer, seen))


async def _send(request, seen, answer):
    body = _body(seen, answer)
    streams = seen.api == "chat" and seen.body.get("stream") and answer.status < 400
    streams = streams and not isinstance(answer.raw, dict)
    headers = CIMultiDict({"Content-Type": "text/event-stream" if streams else "application/json"})
    headers.update({name: str(value) for name, value in (answer.headers or {}).items()})
    if streams and answer.raw is None:
        response = web.StreamResponse(status=answer.status, headers=headers)
        with suppress(ConnectionError):
            await response.prepare(request)
            for event in chat_events(seen, body, answer.chunks):
                await response.write(event)
        return response
    data = body if isinstance(body, str | bytes) else json.dumps(body)
    data = data.encode() if isinstance(data, str) else data
    if answer.queued:
        response = web.StreamResponse(status=answer.status, headers=headers)
        with suppress(ConnectionError):
            await response.prepare(request)
            for _ in range(round(answer.queued / 0.05)):
                await response.write(b"\n")
                await asyncio.sleep(0.05)
            await response.write(data)
        return response
    return web.Response(status=answer.status, headers=headers, body=data)
