"""Renders a completed Answer as each API's reply body."""

import json
import math
import time
from itertools import count

from .ollama import render_ollama
from .openai_rules import wants_logprobs

REFUSAL = "I can't help with that."
_serial = count(1)


def render(seen, answer):
    if seen.api == "ollama":
        return render_ollama(seen, answer, _logprobs(seen, answer))
    return {"chat": _chat, "responses": _responses, "messages": _messages}[seen.api](seen, answer)


def _new_id(prefix):
    return f"{prefix}{next(_serial):08}"


def _chat(seen, answer):
    read, written, cached = answer.usage
    return {
        "id": _new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": answer.model or seen.model,
        "choices": [_choice(seen, answer, index) for index in range(seen.body.get("n") or 1)],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _choice(seen, answer, index):
    message = {"role": "assistant", "content": answer.text, "refusal": None}
    functions = [{"name": name, "arguments": json.dumps(args)} for name, args in answer.calls]
    finish = "stop"
    if answer.ending == "refusal":
        message.update(content=None, refusal=answer.text or REFUSAL)
    elif functions and "functions" in seen.body:
        message["function_call"] = functions[0]
        finish = "function_call"
    elif functions:
        message["tool_calls"] = [
            {"id": _new_id("call_"), "type": "function", "function": each} for each in functions
        ]
        finish = "tool_calls"
    logprobs = _logprobs(seen, answer)
    return {
        "index": index,
        "message": message,
        "logprobs": {"content": logprobs, "refusal": None} if logprobs else None,
        "finish_reason": "length" if answer.ending == "length" else finish,
    }


def _responses(seen, answer):
    read, written, cached = answer.usage
    status = "incomplete" if answer.ending == "length" else "completed"
    part = None
    if answer.ending == "refusal":
        part = {"type": "refusal", "refusal": answer.text or REFUSAL}
    elif answer.text is not None:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        part["logprobs"] = _logprobs(seen, answer)
    message = {"type": "message", "id": _new_id("msg_"), "role": "assistant", "status": status}
    output = [{**message, "content": [part]}] if part else []
    for name, arguments in answer.calls:
        call = {"type": "function_call", "id": _new_id("fc_"), "call_id": _new_id("call_")}
        output.append({**call, "name": name, "arguments": json.dumps(arguments), "status": status})
    return {
        "id": _new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": answer.model or seen.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": seen.body.get("tool_choice", "auto"),
        "tools": seen.body.get("tools", []),
        "usage": {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _messages(seen, answer):
    read, written, cached = answer.usage
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    for name, arguments in answer.calls:
        call = {"type": "tool_use", "id": _new_id("toolu_")}
        content.append({**call, "name": name, "input": arguments})
    natural = "tool_use" if answer.calls else "end_turn"
    refusal = {"type": "refusal", "category": None, "explanation": None, **(answer.error or {})}
    return {
        "id": _new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": answer.model or seen.model,
        "content": content,
        "stop_reason": {"length": "max_tokens", "refusal": "refusal", None: natural}[answer.ending],
        "stop_details": refusal if answer.ending == "refusal" else None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": read - cached,
            "output_tokens": written,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 0,
        },
    }


def _logprobs(seen, answer):
    if not answer.logprobs or not wants_logprobs(seen):
        return []
    entries = []
    for token, alternatives in answer.logprobs:
        # A token that is not among its own alternatives has the probability that they leave.
        chances = {token: 1 - sum(alternatives.values()), **alternatives}
        ranked = sorted(chances, key=chances.get, reverse=True)
        top = [_token(each, chances[each]) for each in ranked[: seen.body.get("top_logprobs") or 0]]
        entries.append({**_token(token, chances[token]), "top_logprobs": top})
    return entries


def _token(token, probability):
    logprob = math.log(probability) if probability > 0 else -9999.0
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}
