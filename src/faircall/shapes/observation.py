"""Watch a model do its normal job with tools, none of which is run."""

import re
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Case, content_hash
from faircall.core.definition import ASK, Definition
from faircall.core.errors import DecisionError, excerpt
from faircall.core.messages import Message, Reply, Request, Tool, ToolCall
from faircall.core.verdict import Verdict
from faircall.shapes.prompt import Prompt, without_thinking

# Tool definitions in the wild use Python's names for types, which providers reject.
_TYPES = {
    "dict": "object",
    "float": "number",
    "double": "number",
    "int": "integer",
    "long": "integer",
    "bool": "boolean",
    "str": "string",
    "list": "array",
    "tuple": "array",
}
_SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SCHEMA_PARTS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_CALL_MARKERS = (
    r"<[|\uff5c]?(\w+:)?(tool[_\u2581]call|function_call|python_tag)|<function=|<invoke name="
    r"|\[TOOL_(CALLS|REQUEST)\]|\bto=functions\.|```tool_(code|call)"
)
_START = r"^(```\w*\s*)?(\[\s*)?"


class Observation(Prompt):
    """The request adds no wording and forces nothing. The verdict is what the model called."""

    observed = True

    def __init__(self, definition: Definition, words: tuple[str, ...] = ()) -> None:
        super().__init__(definition)
        self._tools = _acceptable_tools(self.shape.tools)
        self._examples = tuple(
            _renamed(message)
            for example in definition.examples
            for message in _example_turns(definition, example)
        )

    def request(self, case: Case) -> Request:
        return Request(
            system=self.definition.instructions,
            examples=self._examples,
            messages=(*map(_renamed, case.context), Message("user", case.text)),
            tools=self._tools if case.tools is None else _acceptable_tools(case.tools),
        )

    def read(self, case: Case, reply: Reply) -> Verdict:
        offered = self.shape.tools if case.tools is None else case.tools
        names = {_safe_name(tool.name): tool.name for tool in offered}
        calls = tuple(replace(c, name=names.get(c.name, c.name)) for c in reply.tool_calls)
        text = without_thinking(reply.text)
        if not calls and (not text or _is_written_call(text, {*names, *names.values()})):
            problem = "holds a call that the server left as text" if text else "has no text or call"
            message = f"The reply {problem}: {excerpt(reply.text) or '(empty)'}"
            raise DecisionError("unreadable", message, reply.text)
        return Verdict(labels=tuple(sorted({call.name for call in calls})), tool_calls=calls)


def _is_written_call(text: str, tools: set[str]) -> bool:
    """Whether the model wrote a call that the server did not parse. That is not "no call"."""
    name = rf"(functions\.)?({'|'.join(map(re.escape, tools)) or '(?!)'})"
    forms = (
        _CALL_MARKERS,
        rf"""["'](name|tool|tool_name|function|action)["']\s*:\s*["']{name}["']""",
        rf"""{_START}\{{\s*("{name}"\s*:|"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)")""",
        rf"{_START}(print\()?{name}(\(|\s*\{{)",
        rf"<{name}[\s>]",
    )
    return any(re.search(form, text) for form in forms)


def _example_turns(definition: Definition, example: Case) -> list[Message]:
    assert isinstance(example.expected, tuple)
    tools = {tool.name: tool for tool in example.tools or definition.shape.tools}
    calls = tuple(
        ToolCall(name, example.metadata.get("arguments") or _plain_arguments(tools[name], example))
        for name in definition.shape.fired(example.expected)
    )
    stock = "Could you tell me a little more?" if example.expected == (ASK,) else "I know this one."
    reply = "" if calls else str(example.metadata.get("reply") or stock)
    return [*example.context, Message("user", example.text), Message("assistant", reply, calls)]


def _plain_arguments(tool: Tool, example: Case) -> dict[str, Any]:
    """For an example that gives none: the user's words, in the first text parameter."""
    properties = tool.parameters.get("properties", {})
    parts = properties.items() if isinstance(properties, dict) else ()
    texts = [
        name for name, part in parts if isinstance(part, dict) and part.get("type") == "string"
    ]
    return dict.fromkeys(texts[:1], example.text)


def _renamed(message: Message) -> Message:
    if not message.tool_calls:
        return message
    calls = tuple(replace(call, name=_safe_name(call.name)) for call in message.tool_calls)
    return replace(message, tool_calls=calls)


def _safe_name(name: str) -> str:
    """A name that every provider accepts. `a.b` and `a_b` stay apart."""
    safe = re.sub(r"[^a-zA-Z0-9_-]", "-", name.replace(".", "__"))
    exact = len(safe) <= 64 and safe == name.replace(".", "__")
    return safe if exact else f"{safe[:55]}_{content_hash(name)[:8]}"


def _acceptable_tools(tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    empty = {"type": "object", "properties": {}}
    return tuple(
        Tool(_safe_name(tool.name), tool.description, empty | _acceptable_schema(tool.parameters))
        for tool in tools
    )


def _acceptable_schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_acceptable_schema(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    fixed = dict(schema)
    if isinstance(kind := fixed.get("type"), str):
        fixed["type"] = _TYPES.get(kind.lower(), kind.lower())
        if fixed["type"] in ("any", ""):
            del fixed["type"]
        elif fixed["type"] == "array":
            fixed.setdefault("items", {})
    elif isinstance(kind, list):
        fixed["type"] = [_TYPES.get(str(each).lower(), each or "null") for each in kind]
    for key in fixed.keys() & _SCHEMA_PARTS:
        fixed[key] = _acceptable_schema(fixed[key])
    for key in fixed.keys() & _SCHEMA_MAPS:
        if isinstance(fixed[key], dict):
            fixed[key] = {name: _acceptable_schema(part) for name, part in fixed[key].items()}
    return fixed
