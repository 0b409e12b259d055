"""Requests and raw replies for the tests of the proxy."""

import json

import openai
import pytest

from tests.fake import Answer

CHAT = "/v1/chat/completions"
HI = {"role": "user", "content": "Hi."}
ASK = {"model": "chat", "messages": [HI]}
HIDDEN = '{"q": "sword\\u0066ish"}'


def client(url, key="the-client's-key"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def choices(url, stream, **request):
    """The reply's choices, as the official client puts them together."""
    with client(url) as api:
        if not stream:
            return api.chat.completions.create(**ASK | request).choices
        with api.chat.completions.stream(**ASK | request) as events:
            return events.until_done().current_completion_snapshot.choices


def call(arguments):
    return {"id": "c1", "type": "function", "function": {"name": "find", "arguments": arguments}}


def reply(stream, *messages):
    """A raw reply, with a choice for each message."""
    key = "delta" if stream else "message"
    found = [{"index": n, key: m, "finish_reason": "stop"} for n, m in enumerate(messages)]
    body = {"id": "r1", "created": 1, "model": "chat", "choices": found}
    return Answer(raw=f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n" if stream else body)


both_ways = pytest.mark.parametrize("stream", [False, True])


def events(*steps, **head):
    """A raw stream, with an event for each addition to its one choice."""
    head = {"id": "r1", "created": 1, "model": "chat", "object": "chat.completion.chunk"} | head
    found = [json.dumps(head | {"choices": [{"index": 0, "delta": {}} | step]}) for step in steps]
    return Answer(raw="".join(f"data: {data}\n\n" for data in [*found, "[DONE]"]))


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}
