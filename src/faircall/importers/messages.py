"""Chat messages and tools in OpenAI's, Anthropic's, ShareGPT's and OpenTelemetry's forms.

Case files, logs and the proxy all read messages here. Each decides for itself what to refuse.
"""

import re
from typing import Any

from msgspec import Struct

from faircall.core.errors import InputError, excerpt
from faircall.core.messages import Tool
from faircall.importers.values import embedded, first, objects

OPENAI_ROLES = {role: role for role in ("system", "user", "assistant", "tool")}
OPENAI_ROLES |= {"developer": "system", "function": "tool"}
_ROLES = OPENAI_ROLES | {"human": "user", "observation": "tool", "function_response": "tool"}
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "ai", "model", "bot", "agent"), "assistant")
_ROLES |= {"bing": "assistant", "bard": "assistant", "function_call": "call"}
DATA_URL = re.compile(r"\s*data:([\w.+-]+)/[\w.+-]+(;[\w=-]+)*;base64,[\w+/=\s]*")
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "server_tool_call")
_RESULTS = ("tool_result", "tool_call_response")
_ARGUMENTS = ("arguments", "input", "parameters", "args", "action", "server_tool_call")


class Call(Struct):
    """A tool call as written: the name may be missing, and the arguments may be any value."""

    name: str | None
    arguments: Any
    id: Any


class Result(Struct):
    """What a tool returned, and the id of the call that it answers."""

    content: Any
    id: Any
    name: Any = None


def role_of(speaker: Any) -> Any:
    """Our role for any name of one, or None. ShareGPT's turn of tool calls has the role "call"."""
    return _ROLES.get(str(speaker).strip().lower())


def speaker_of(message: dict[str, Any]) -> Any:
    return message.get("role") or message.get("from")


def content_of(message: dict[str, Any]) -> Any:
    return message.get("content") or first(message, "parts", "value", "text", "refusal")


def text_of(part: Any) -> Any:
    """What a content part says; None if it is not a text part."""
    if not isinstance(part, dict):
        return part
    text = first(part, "text", "content", "refusal")
    return (first(text, "value") or text) if part.get("type") in (*_TEXTS, None) else None


def read_call(call: Any, arguments: tuple[str, ...] = _ARGUMENTS) -> Call:
    """A tool call, whose arguments are in the first of the fields `arguments` that it has."""
    inner = first(call, "function", "custom")
    function = inner if isinstance(inner, dict) and inner else call
    name = function.get("name") if isinstance(function, dict) else None
    given = embedded(first(function, *arguments) or {})
    return Call(name if isinstance(name, str) else None, given, first(call, "call_id", "id"))


def read_message(message: dict[str, Any], default_role: str) -> tuple[str, list[Any]]:
    """A message's role, and its content in order: Calls, Results, and other parts as written.

    A bare part, or an item of the Responses API, is a message of `default_role`.
    """
    speaker, kind = speaker_of(message), message.get("type")
    if speaker is None and kind in (*_TEXTS, *_CALLS):
        return default_role, [_part(message)]
    if speaker is None and isinstance(kind, str) and kind not in ("human", "ai", "system", "tool"):
        if kind.endswith("_call_output"):
            return default_role, [Result(message.get("output"), message.get("call_id"))]
        call = {"name": kind.removesuffix("_call"), **message}
        return default_role, [read_call(call)] if kind.endswith("_call") else []
    if (role := role_of(speaker or kind)) is None:
        found = excerpt(str(speaker or kind or [*message]), 40)
        raise InputError(f"a message has no known role: {found}")
    content = content_of(message)
    parts: list[Any]
    if role == "call":
        role, parts = "assistant", [*map(read_call, as_list(embedded(content)))]
    elif role == "tool" and not any(part.get("type") in _RESULTS for part in objects(content)):
        parts = [Result(content, message.get("tool_call_id"), first(message, "name", "tool_name"))]
    else:
        parts = [content] if isinstance(content, str) else [*map(_part, as_list(content))]
    if message.get("tool_calls"):
        parts += map(read_call, embedded(message["tool_calls"]))
    if message.get("function_call"):
        parts.append(read_call(message["function_call"]))
    return role, parts


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _part(part: Any) -> Any:
    if (kind := first(part, "type")) in _RESULTS:
        return Result(
            first(part, "content", "response", "result"), first(part, "tool_use_id", "id")
        )
    return read_call(part) if kind in _CALLS else part


def read_tools(value: Any) -> tuple[Tool, ...]:
    """Tools by name, or as a list in OpenAI's or Anthropic's form."""
    value = embedded(value)
    if isinstance(value, dict) and isinstance(value.get("name"), str) and "description" in value:
        value = [value]
    elif isinstance(value, dict):
        value = [
            {"name": str(name), **(tool if isinstance(tool, dict) else {"description": tool})}
            for name, tool in value.items()
        ]
    if not isinstance(value, list | tuple):
        raise InputError('is not a list of tools. Give each a "name" and a "description".')
    tools = tuple(_tool(tool) for tool in value)
    if len({tool.name for tool in tools}) < len(tools):
        raise InputError("has two tools of one name. Rename one.")
    return tools


def _tool(tool: Any) -> Tool:
    if isinstance(tool, Tool):
        return tool
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(function, dict) or not function.get("name"):
        raise InputError(f'has a tool without a "name": {excerpt(str(tool), 60)}')
    name, description = str(function["name"]), str(function.get("description") or "")
    parameters = embedded(function.get("parameters") or function.get("input_schema"))
    if parameters is None:
        return Tool(name, description)
    if not isinstance(parameters, dict):
        raise InputError(f"gives {name} parameters that are not a JSON Schema object.")
    return Tool(name, description, parameters)
