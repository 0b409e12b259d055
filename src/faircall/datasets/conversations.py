"""Earlier turns and tools, in the forms that case files hold them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from faircall.core.errors import InputError, excerpt
from faircall.core.messages import Message, Tool, ToolCall

_ROLES: dict[str, Any] = {
    **dict.fromkeys(("user", "human", "user_message"), "user"),
    **dict.fromkeys(("assistant", "agent", "ai", "gpt", "model", "agent_message"), "assistant"),
    **dict.fromkeys(("system", "developer", "system_prompt"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_SPEAKER = re.compile(r"^(USER_MESSAGE|AGENT_MESSAGE|SYSTEM_PROMPT): ?", re.MULTILINE)
_PLAIN_SPEAKER = re.compile(r"^(user|assistant|system): ?", re.MULTILINE | re.IGNORECASE)
_LONGEST_LITERAL = 2**18
_TURNS = (
    'Give a list of {"role", "content"}, or lines that start with USER_MESSAGE: or AGENT_MESSAGE:.'
)


def embedded(value: Any) -> Any:
    """A cell's list or object, in JSON or as pandas saves it; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
        if "'" in value and len(value) <= _LONGEST_LITERAL:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(value.strip())))
    return value


def read_context(value: Any) -> tuple[Message, ...]:
    value = embedded(value)
    if isinstance(value, list | tuple):
        return tuple(_turn(turn) for turn in value)
    text = str(value).strip()
    before, *parts = (_SPEAKER if _SPEAKER.match(text) else _PLAIN_SPEAKER).split(text)
    if before:
        raise InputError(f'is not a conversation: "{excerpt(before, 40)}". {_TURNS}')
    turns = zip(parts[::2], parts[1::2], strict=True)
    return tuple(Message(_ROLES[speaker.lower()], said.strip()) for speaker, said in turns)


def _turn(turn: Any) -> Message:
    if isinstance(turn, Message):
        return turn
    if isinstance(turn, dict) and "event_type" in turn:
        turn = {"role": turn["event_type"], "content": turn.get("message_text")}
    role = _ROLES.get(str(turn.get("role")).strip().lower()) if isinstance(turn, dict) else None
    if role is None:
        raise InputError(f"has a turn without a known role: {excerpt(str(turn), 60)}. {_TURNS}")
    content = turn.get("content")
    if "content" not in turn and (others := turn.keys() & {"text", "message", "value", "parts"}):
        raise InputError(f'has a turn with "{min(others)}" but no "content". Rename that key.')
    content = "" if content is None else content
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(text, str) for text in texts):
            raise InputError("has a turn with a part that is not text. Remove that part.")
        content = "\n".join(map(str, texts))
    calls = turn.get("tool_calls") or []
    if not isinstance(calls, list | tuple):
        raise InputError('has "tool_calls" that are not a list.')
    if calls and role != "assistant":
        raise InputError(f'has "tool_calls" in a turn of the {role}. Only the assistant calls.')
    text = content if isinstance(content, str) else json.dumps(content, default=str)
    return Message(role, text, tuple(_call(call) for call in calls))


def _call(call: Any) -> ToolCall:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError('has a tool call without a "name".')
    arguments = embedded(function.get("arguments") or {})
    if not isinstance(arguments, dict):
        raise InputError(f"has a call of {function['name']} whose arguments are not an object.")
    return ToolCall(function["name"], arguments)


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


def context_lines(turns: tuple[Message, ...]) -> str:
    """Turns as `USER_MESSAGE: …` lines, the web-search tool's form."""
    speakers = {"user": "USER_MESSAGE", "assistant": "AGENT_MESSAGE", "system": "SYSTEM_PROMPT"}
    spoken = [turn for turn in turns if turn.role in speakers and turn.content]
    return "\n".join(f"{speakers[turn.role]}: {turn.content}" for turn in spoken)
