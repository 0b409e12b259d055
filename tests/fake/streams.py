"""Cuts a Chat reply into server-sent events."""

import json
import re
from itertools import zip_longest

from .seen import dig


def chat_events(seen, reply, chunks):
    """The events of the stream, as bytes. Several choices are interleaved, as OpenAI's are."""
    head = {key: reply[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    counts = dig(seen.body, "stream_options", "include_usage")
    if counts:
        head["usage"] = None
    rounds = zip_longest(*(_steps(choice, chunks) for choice in reply["choices"]))
    events = [{**head, "choices": [step]} for steps in rounds for step in steps if step]
    if counts:
        events.append({**head, "choices": [], "usage": reply["usage"]})
    return [f"data: {data}\n\n".encode() for data in [*map(json.dumps, events), "[DONE]"]]


def _steps(choice, chunks):
    step = {"index": choice["index"], "logprobs": None, "finish_reason": None}
    steps = [{**step, "delta": delta} for delta in _deltas(choice["message"], chunks)]
    steps.append({**step, "delta": {}, "finish_reason": choice["finish_reason"]})
    steps[1]["logprobs"] = choice["logprobs"]
    return steps


def _deltas(message, chunks):
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for key in ("content", "refusal"):
        if message[key]:
            for piece in chunks or re.findall(r"\s*\S+|\s+", message[key]):
                yield {key: piece}
    if function := message.get("function_call"):
        for fragment in _fragments(function):
            yield {"function_call": fragment}
    for index, call in enumerate(message.get("tool_calls", [])):
        first, *rest = _fragments(call["function"])
        yield {"tool_calls": [{**call, "index": index, "function": first}]}
        for fragment in rest:
            yield {"tool_calls": [{"index": index, "function": fragment}]}


def _fragments(function):
    yield {"name": function["name"], "arguments": ""}
    for start in range(0, len(function["arguments"]), 8):
        yield {"arguments": function["arguments"][start : start + 8]}
