"""The embedded chat model: llama.cpp behind the ordinary Chat Completions path."""

import asyncio
import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from faircall.backends.llama import server as llama
from faircall.core.case import content_hash
from faircall.core.definition import ModelSpec
from faircall.core.messages import Reply, Request, ToolCall, Usage
from faircall.providers.base import Endpoint, Provider
from faircall.providers.dialect import Dialect
from faircall.providers.remote import RemoteModel
from faircall.shapes.prompt import escape_special_tokens

_OPENING = "<tool_call"
_LONGEST_REASON = 240
# A small model that runs on is mostly caught in a loop, and each hundred tokens take seconds.
_MAX_TOKENS = 320
# Enough tokens to see whether a call begins, and to tell a question from an answer.
_PREFIX_TOKENS = {"outcome": 4, "calls": 4, "gist": 40}


class _SmallModelDialect(Dialect):
    unsupported = ("max_completion_tokens",)
    fills_tool_results = False

    def temperature(self, request: Request) -> float | None:
        greedy = replace(request, temperature=0) if request.temperature is None else request
        return super().temperature(greedy)

    def max_tokens(self, request: Request) -> int:
        if request.need != "all":
            return _PREFIX_TOKENS[request.need]
        usual = _MAX_TOKENS * math.isqrt(request.room)
        return super().max_tokens(request) if self.spec.max_tokens else usual

    def extra_parameters(self, request: Request) -> dict[str, Any]:
        # A small model that ran out of room has nearly always repeated one call without end.
        return {"parallel_tool_calls": False} if request.tools and request.room > 1 else {}


class LocalProvider(Provider):
    dialect = _SmallModelDialect

    def endpoint(self) -> Endpoint:
        served = llama.serve(self.spec.id or llama.DEFAULT)
        headers = {"Content-Type": "application/json"} | self.headers(served.key, None)
        return Endpoint(f"{served.url}/v1", headers, served.key)

    def price(
        self, usage: Usage, *, batch: bool = False, tier: Mapping[str, str] | None = None
    ) -> float:
        return 0.0


class LocalModel(RemoteModel):
    """Starts on the first call, so that a fully cached run never loads it."""

    def __init__(self, spec: ModelSpec) -> None:
        self.source = spec.id or llama.DEFAULT
        super().__init__(
            LocalProvider(replace(spec, timeout=spec.timeout or 1800.0)), concurrency=1
        )

    @cached_property
    def identity(self) -> str:
        file = Path(self.source)
        version = (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None
        return content_hash((replace(self.spec, name=self.source, timeout=None), version))

    @cached_property
    def proxy(self) -> None:
        return None

    def body(self, request: Request) -> dict[str, Any]:
        if request.schema:
            # A small model can ramble in a free string until it runs out of room.
            bounded = {
                name: part | {"maxLength": _LONGEST_REASON} if part == {"type": "string"} else part
                for name, part in request.schema["properties"].items()
            }
            request = replace(request, schema=request.schema | {"properties": bounded})
        body = super().body(request)
        for message in body["messages"]:
            if message["content"]:
                message["content"] = escape_special_tokens(message["content"])
        return body

    async def __call__(self, request: Request) -> Reply:
        # The server names its model by a path, which has no place in a report.
        return replace(await self._reply(request), model_version=None)

    async def _reply(self, request: Request) -> Reply:
        served = await asyncio.to_thread(llama.serve, self.source)
        # Only our own template is known to open a reply with its call.
        if request.need == "all" or not served.has_our_template:
            return await super().__call__(replace(request, need="all"))
        prefix = await super().__call__(request)
        if prefix.ending != "length":
            return prefix
        if _OPENING not in prefix.text:
            return replace(prefix, ending="done")
        if request.need == "outcome" and len(request.tools) == 1:
            call = ToolCall(request.tools[0].name)
            return replace(prefix, text="", tool_calls=(call,), ending="done")
        reply = await super().__call__(replace(request, need="all"))
        usage = Usage(reply.usage.input_tokens, reply.usage.output_tokens, cost=0.0)
        return replace(reply, latency=prefix.latency + reply.latency, usage=usage)
