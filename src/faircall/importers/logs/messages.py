"""Messages as OpenAI, Anthropic, ShareGPT and OpenTelemetry write them. Logs mix these freely."""

import json
from typing import Any

from faircall.core.errors import InputError, excerpt
from faircall.datasets.conversations import embedded
from faircall.importers.logs.chat import Chat, first, objects

TIMES = ("timestamp", "time", "created_at", "created", "create_time", "createdAt", "date")
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "ai", "model", "bot", "agent"), "assistant"),
    **dict.fromkeys(("bing", "bard"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
    "function_call": "call",
}
_TEXTS = {"text", "input_text", "output_text", "refusal", None}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call"}
_RESULTS = {"tool_result", "tool_call_response"}
_MEDIA = ("image", "audio", "video", "file", "document", "blob", "uri")


def add_messages(chat: Chat, messages: Any, role: str) -> None:
    """Add a list of messages, a single one, or a bare text spoken by `role`."""
    if isinstance(messages, str):
        chat.say(role, messages)
        return
    for message in messages if isinstance(messages, list) else [messages]:
        if not isinstance(message, dict):
            raise InputError(f"a message is not an object: {excerpt(str(message), 40)}")
        since = len(chat.messages)
        _add(chat, message, role)
        if len(message) > 2:
            chat.stamp(since, first(message, *TIMES), message.get("model"))


def add_response(chat: Chat, response: Any) -> None:
    """Add what a model sent back: an API's whole body, its messages, or its text."""
    if isinstance(response, dict):
        if response.get("error"):
            chat.fields["error"] = excerpt(str(first(response["error"], "type", "code") or "error"))
            return
        if "choices" in response:
            response = next((c.get("message") for c in objects(response["choices"])), None)
        elif "role" not in response and "type" not in response:
            response = first(response, "output", "messages", "content", "text", "answer")
        elif isinstance(response.get("output"), list):
            response = response["output"]
    if response:
        add_messages(chat, response, "assistant")


def _add(chat: Chat, message: dict[str, Any], default: str) -> None:
    speaker, kind = message.get("role") or message.get("from"), message.get("type")
    if speaker is None:
        if kind in _TEXTS - {None} or kind in _CALLS:
            _add_parts(chat, default, [message])
            return
        if isinstance(kind, str) and kind not in ("human", "ai", "system", "tool"):
            _add_item(chat, kind, message)
            return
        speaker = kind
    role = _ROLES.get(str(speaker).strip().lower())
    if role is None:
        raise InputError(f"a message has no known role: {excerpt(str(speaker or [*message]), 40)}")
    content = message.get("content") or first(message, "parts", "value", "text", "refusal")
    if role == "system":
        return
    if role == "call":
        calls = embedded(content)
        for call in calls if isinstance(calls, list) else [calls]:
            _add_call(chat, call)
    elif role == "tool" and not any(part.get("type") in _RESULTS for part in objects(content)):
        chat.result(_text(content), message.get("tool_call_id"))
    elif isinstance(content, str):
        chat.say(role, content)
    elif content is not None:
        _add_parts(chat, role, content if isinstance(content, list) else [content])
    for call in embedded(message["tool_calls"]) if message.get("tool_calls") else ():
        _add_call(chat, call)
    if message.get("function_call"):
        _add_call(chat, message["function_call"])


def _add_item(chat: Chat, kind: str, item: dict[str, Any]) -> None:
    """An item of the Responses API that is not a message. Reasoning and the like add nothing."""
    if kind.endswith("_call_output"):
        chat.result(_text(item.get("output")), item.get("call_id"))
    elif kind.endswith("_call"):
        _add_call(chat, {"name": kind.removesuffix("_call"), **item})


def _add_parts(chat: Chat, role: str, parts: list[Any]) -> None:
    texts: list[str] = []

    def flush() -> None:
        # Anthropic cuts one cited sentence into several blocks.
        chat.say(role, ("" if role == "assistant" else "\n").join(texts))
        texts.clear()

    for part in parts:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _CALLS:
            flush()
            _add_call(chat, part)
        elif kind in _RESULTS:
            said = _text(first(part, "content", "response", "result"))
            chat.result(said, first(part, "tool_use_id", "id"))
        elif text := _part_text(part):
            texts.append(text)
    flush()


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return "" if part is None else str(part)
    if (kind := part.get("type")) in _TEXTS:
        said = first(part, "text", "content", "refusal")
        return str(first(said, "value") or said or "")
    medium = next((name for name in _MEDIA if name in str(kind)), None)
    return f"[{part.get('modality') or medium}]" if medium else ""


def _text(content: Any) -> str:
    """A tool's result as text."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all("type" in part for part in objects(content) or [{}]):
        return "\n".join(map(_part_text, content)).strip() or json.dumps(content)
    return json.dumps(content, ensure_ascii=False)


def _add_call(chat: Chat, call: Any) -> None:
    function = first(call, "function", "custom") or call
    if not isinstance(name := first(function, "name"), str):
        raise InputError(f"a tool call has no name: {excerpt(str(call), 40)}")
    given = first(
        function, "arguments", "input", "parameters", "args", "action", "server_tool_call"
    )
    arguments = embedded(given)
    if not isinstance(arguments, dict):
        # A call with broken or free-form arguments is still a call.
        arguments = {"input": arguments} if arguments else {}
    chat.call(name, arguments, first(call, "call_id", "id"))
