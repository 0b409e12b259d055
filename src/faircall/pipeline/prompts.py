"""A definition's prompt as plain text."""

import json

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.messages import Request
from faircall.pipeline.pipeline import chat_backend
from faircall.shapes.prompt import transcript


def request_for(definition: Definition, case: Case | None = None) -> Request:
    """What is sent for `case`; by default, for a case whose inputs are placeholders."""
    case = case or Case(inputs={name: f"{{{name}}}" for name in definition.inputs})
    chat = chat_backend(definition)
    return (chat.prompt(definition) if chat else definition.shape.prompt(definition)).request(case)


def prompt_text(definition: Definition, case: Case | None = None) -> str:
    request = request_for(definition, case)
    sections = [("system", request.system)] * bool(request.system)
    for tool in (*request.tools, *filter(None, [request.function])):
        parameters = json.dumps(tool.parameters, ensure_ascii=False)
        sections.append((f"tool {tool.name}", f"{tool.description}\n{parameters}"))
    for message in (*request.examples, *request.messages):
        sections.append((message.role, transcript([message]).removeprefix(f"{message.role}: ")))
    return "\n\n".join(f"--- {heading} ---\n{text}" for heading, text in sections)
