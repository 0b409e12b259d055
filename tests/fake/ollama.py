"""Ollama's own chat API, as `tests/servers` shows it to behave."""

from .errors import require
from .schemas import check_valid

_KEYS = {"model", "messages", "stream", "truncate", "shift", "options", "think", "keep_alive"}
_KEYS |= {"format", "tools", "logprobs", "top_logprobs"}
TOO_LONG = "the input length exceeds the context length"


def check_ollama(seen):
    body = seen.body
    for key in body:
        require(key in _KEYS, key, "Ollama would silently ignore it")
    require(body.get("stream") is False, "stream", "Ollama streams by default")
    for key in ("truncate", "shift"):
        require(body.get(key) is False, key, "Ollama would silently drop a part of the prompt")
    fault = "invalid think value"
    require(
        body.get("think") in (None, True, False, "low", "medium", "high", "max"), "think", fault
    )
    check_valid(body.get("format", {}), "format")
    for index, message in enumerate(body["messages"]):
        place = f"messages[{index}]"
        require(isinstance(message["content"], str), place, "the content must be a string")
        for call in message.get("tool_calls", ()):
            require(isinstance(call["function"]["arguments"], dict), place, "must be an object")


def render_ollama(seen, answer, logprobs):
    read, written, _ = answer.usage
    message = {"role": "assistant", "content": answer.text or ""}
    if answer.calls:
        calls = [{"name": name, "arguments": arguments} for name, arguments in answer.calls]
        message["tool_calls"] = [{"function": call} for call in calls]
    return {
        "model": answer.model or seen.model,
        "message": message,
        "done": True,
        "done_reason": answer.ending or "stop",
        "prompt_eval_count": read,
        "eval_count": written,
        **({"logprobs": logprobs} if logprobs else {}),
    }
