"""A tool decision as request fields for the user's own application."""

from typing import Any

from faircall.backends.registry import chat_model
from faircall.core.definition import Definition, ModelSpec
from faircall.core.errors import InputError, listing
from faircall.pipeline.prompts import request_for

# A model that no rule singles out, so that nothing particular to one model is added.
_FORMS = {
    "openai": (ModelSpec(name="openai/any"), ("messages", "tools")),
    "responses": (ModelSpec(name="openai/any", api="responses"), ("input", "tools")),
    "anthropic": (ModelSpec(name="anthropic/any"), ("system", "messages", "tools")),
}


def check_form(definition: Definition, form: str) -> None:
    if form not in _FORMS:
        raise InputError(f'"{form}" is not a form to export. Use {listing(_FORMS)}.')
    if not definition.shape.prompt.observed:
        raise InputError("Only a definition with tools can be exported. Try `faircall prompt`.")


def request_fields(definition: Definition, form: str) -> dict[str, Any]:
    """The system prompt, example turns and tools. The application appends its conversation."""
    check_form(definition, form)
    spec, keys = _FORMS[form]
    body = chat_model(spec).body(request_for(definition))
    # Encoded with a last user turn, so that every example's call has its result; now it goes.
    turns = body["input" if form == "responses" else "messages"]
    if form == "anthropic" and len(turns[-1]["content"]) > 1:
        turns[-1]["content"].pop()
    else:
        turns.pop()
    return {key: body[key] for key in keys if key in body}
