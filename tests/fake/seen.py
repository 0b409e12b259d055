"""A received request, readable in the same words whichever API carried it."""

import time
from dataclasses import dataclass, field

from multidict import CIMultiDict

SYSTEM_ROLES = ("system", "developer")


@dataclass
class Seen:
    api: str
    path: str
    headers: CIMultiDict = field(repr=False)
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def vendor(self):
        """One of openai, anthropic, azure, openrouter, ollama and open."""
        prefix = self.path.split("/")[1]
        if prefix == "v1":
            return "anthropic" if self.api == "messages" else "openai"
        return "azure" if prefix == "openai" else prefix

    @property
    def model(self):
        return self.body.get("model")

    @property
    def system(self):
        top = text_of(self.body.get("system") or self.body.get("instructions"))
        inline = [text for role, text in self._messages() if role in SYSTEM_ROLES]
        return "\n\n".join(filter(None, [top, *inline]))

    @property
    def turns(self):
        """(role, text) pairs. In every API, a tool's result has the role "tool"."""
        return [(role, text) for role, text in self._messages() if role not in SYSTEM_ROLES]

    @property
    def text(self):
        return next((text for role, text in reversed(self.turns) if role == "user"), "")

    @property
    def functions(self):
        """The definitions of the caller's own tools, without Chat's wrapper."""
        tools = dicts_in(self.body.get("tools"))
        own = "custom" if self.api == "messages" else "function"
        found = [tool.get("function", tool) for tool in tools if (tool.get("type") or own) == own]
        return dicts_in(found) + dicts_in(self.body.get("functions"))

    @property
    def tools(self):
        """The names of all tools. A hosted tool without a name goes by its type."""
        tools = dicts_in(self.body.get("tools")) + dicts_in(self.body.get("functions"))
        return [
            dig(tool, "function", "name") or tool.get("name") or tool.get("type") for tool in tools
        ]

    @property
    def chosen(self):
        """The name that the tool choice gives, if any."""
        choice = self.body.get("tool_choice") or self.body.get("function_call")
        return dig(choice, "function", "name") or dig(choice, "name")

    @property
    def forced(self):
        """The definition of the one function that the reply must call, if any."""
        choice = self.body.get("tool_choice")
        functions = self.functions
        if choice == "required" or dig(choice, "type") == "any":
            return functions[0] if len(functions) == len(self.tools) == 1 else None
        return next((each for each in functions if each.get("name") == self.chosen), None)

    @property
    def format(self):
        """The structured-output settings, which hold the schema."""
        if self.api == "ollama":
            return {"schema": self.body["format"]} if "format" in self.body else None
        if self.api == "chat":
            return dig(self.body, "response_format", "json_schema")
        return dig(self.body, "text" if self.api == "responses" else "output_config", "format")

    @property
    def schema(self):
        if forced := self.forced:
            return forced.get("parameters") or forced.get("input_schema")
        return dig(self.format, "schema")

    def _messages(self):
        items = self.body.get("input" if self.api == "responses" else "messages")
        if isinstance(items, str):
            yield "user", items
        for item in dicts_in(items):
            content = item.get("content")
            results = [block for block in dicts_in(content) if block.get("type") == "tool_result"]
            for result in results:
                yield "tool", text_of(result.get("content"))
            if item.get("type") == "function_call_output":
                yield "tool", text_of(item.get("output"))
            elif "role" in item and (not results or text_of(content)):
                yield item["role"], text_of(content)


def dig(value, *keys):
    """The value under nested keys, or None wherever the nesting stops short."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def dicts_in(value):
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content):
    if isinstance(content, str):
        return content
    return "\n".join(str(block["text"]) for block in dicts_in(content) if "text" in block)
