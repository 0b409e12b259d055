"""A Chat Completions server that does as little as it can, so that it is never the bottleneck.

Run as a program with its conditions as JSON, it prints its port, then for each line of input
the number of requests so far. It ends with its input.
"""

import asyncio
import json
import random
import re
import sys
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, cast

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_REASON = "The submission answers the task, with one small omission."
_GRADING = {"reason": _REASON, "pass": True, "score": 0.75}


@dataclass(frozen=True)
class Conditions:
    latency: float = 0.0
    rate: int | None = None
    """The most requests accepted in any one second. Others get 429 and `Retry-After: 1`."""
    failing: float = 0.0
    malformed: float = 0.0


def _http(status: str, body: dict[str, Any], headers: str = "") -> bytes:
    text = json.dumps(body)
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{headers}"
    return f"{head}Content-Length: {len(text)}\r\n\r\n{text}".encode()


def _completion(text: str, function: str | None) -> bytes:
    message: dict[str, Any] = {"role": "assistant", "content": None if function else text}
    if function:
        call = {"name": function, "arguments": text}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": call}]
    ending = "tool_calls" if function else "stop"
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "gpt-4.1-mini"}
    usage = {"prompt_tokens": 750, "completion_tokens": 20, "total_tokens": 770}
    choice = {"index": 0, "message": message, "finish_reason": ending}
    return _http("200 OK", body | {"choices": [choice], "usage": usage})


# What marks each contender's requests, and a score of 4 in the form that it asks for.
_FORMS = [
    (mark, _completion(text, function), _completion(text[:12], function))
    for mark, function, text in (
        (b"select_choice", "select_choice", json.dumps({"reasons": _REASON, "choice": "4"})),
        (b"final_result", "final_result", json.dumps(_GRADING)),
        (b"GRADE:", None, f"{_REASON}\nGRADE: 4"),
        (b"", None, json.dumps({"reason": _REASON, "score": 4})),
    )
]
_LIMITED = _http(
    "429 Too Many Requests",
    {"error": {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}},
    "Retry-After: 1\r\n",
)
_FAILED = _http("500 Internal Server Error", {"error": {"message": "The server had an error."}})


class Server:
    def __init__(self, conditions: Conditions) -> None:
        self.conditions = conditions
        self.requests = 0
        self._accepted: deque[float] = deque(maxlen=conditions.rate or 0)
        self._random = random.Random(0)

    def answer(self, body: bytes) -> tuple[bytes, float]:
        """The response, and how long to hold it back."""
        self.requests += 1
        conditions, now = self.conditions, time.monotonic()
        if len(self._accepted) == conditions.rate and now - self._accepted[0] < 1:
            return _LIMITED, 0
        self._accepted.append(now)
        luck = self._random.random() - conditions.failing
        good, broken = next((good, broken) for mark, good, broken in _FORMS if mark in body)
        reply = _FAILED if luck < 0 else broken if luck < conditions.malformed else good
        return reply, conditions.latency


class Connection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, complete, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not complete or (length and len(body) < int(length[1])):
            return
        self._received = b""
        reply, delay = self._server.answer(body)
        if delay:
            asyncio.get_running_loop().call_later(delay, self._transport.write, reply)
        else:
            self._transport.write(reply)


async def serve(server: Server) -> None:
    loop = asyncio.get_running_loop()
    listener = await loop.create_server(lambda: Connection(server), "127.0.0.1", 0, backlog=4096)
    print(listener.sockets[0].getsockname()[1], flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(server.requests, flush=True)


if __name__ == "__main__":
    asyncio.run(serve(Server(Conditions(**json.loads(sys.argv[1])))))
