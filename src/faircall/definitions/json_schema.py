"""A JSON Schema for definition files, for completion and checking in editors."""

from typing import Any

import msgspec

from faircall.core.errors import listing
from faircall.core.requirements import FORM
from faircall.definitions.document import Document
from faircall.shapes import SHAPES

_DESCRIPTIONS = {
    "Document": {
        "description": "What this decision is for. It is never sent to the model.",
        "model": "Such as local, learned or openai/gpt-6-luna, or a mapping with its settings.",
        "instructions": "What the model is told, as literal text or as {file: prompt.md}.",
        "inputs": "The names of the texts that each case gives.",
        **{key: str(shape.__doc__) for key, shape in SHAPES.items()},
        "words": "One word for each point of the scale, for the model to answer with.",
        "extras": "Further yes-or-no questions, by name. They are reported, but not scored.",
        "reason": "Ask for a short explanation before the label. Default: true for a scale only.",
        "examples": "Labelled cases to show the model, each with the inputs and `expected`.",
        "template": "An existing prompt to reproduce exactly, with {name} for each input.",
        "reply": "How to read the replies to an existing prompt.",
        "thresholds": "By label, where the model's probabilities turn into that label.",
        "follow_up": "For tools: the decision that tells a follow-up question from an answer.",
        "argument_judge": "For tools: true, or the scale that grades each call's arguments.",
        "cases": "A file of cases, or a list of files, relative to this file.",
        "require": 'What a run must reach, by metric: f1: ">= 0.8", or recall: "low >= 0.9".',
        "guard": "What blocks when this decision is used as a guard.",
        "cascade": "Let the learned classifier decide where it is sure, and the model elsewhere.",
    },
    "ModelSpec": {
        "name": "The provider and the model, such as openai/gpt-6-luna.",
        "base_url": "The address of a compatible server. It gets no provider's default key.",
        "api_key_env": "The environment variable that holds the key.",
        "api": "Which of OpenAI's APIs to use. By default it goes by the model.",
        "output": "How to get a structured reply: by schema, by a forced function or by asking.",
        "temperature": "The sampling temperature.",
        "reasoning_effort": "How hard a reasoning model thinks, in the provider's own words.",
        "max_tokens": "The most tokens in a reply.",
        "timeout": "Seconds to wait for a reply.",
        "extra_body": "Fields to add to every request, as they stand.",
    },
    "Included": {"file": "A text file, relative to this file."},
    "Rule": {
        "description": "What this flag means.",
        "terms": "Words or phrases that raise the flag without a model, in any letter case.",
        "pattern": "A regular expression that raises the flag without a model.",
    },
    "ToolEntry": {
        "description": "What the model is told about the tool.",
        "parameters": "The tool's arguments, as a JSON Schema.",
    },
    "Tool": {
        "name": "The function's name.",
        "description": "What the model is told about the function.",
        "parameters": "The function's arguments, as a JSON Schema.",
    },
    "ReplyFormat": {
        "format": 'A JSON object, one token, or numbered rules such as True | "1, 3".',
        "key": "For json: the key of the score or label.",
        "reason_key": "For json: the key of the explanation.",
        "function": "For json: a function to force, exactly as given.",
        "tokens": "For token: each possible reply, and what it means, written as `expected` is.",
        "numbers": "For numbered: the flag that each rule number stands for.",
    },
    "CaseSource": {
        "file": "The case file, relative to this file.",
        "columns": "Our field names, mapped to the file's own, or to paths such as data.text.",
    },
    "GuardPolicy": {
        "block": "The labels that block. Default: every flag.",
        "above": "For a scale: block scores above this.",
        "below": "For a scale: block scores below this.",
        "on_error": "What to do when the model gives no verdict.",
        "timeout": "Seconds that a check may take before it counts as an error.",
        "message": "What to say in place of a blocked text.",
        "max_chars": "The longest text to check, in characters.",
    },
    "Cascade": {
        "file": "The fitted classifier, as `faircall learn` writes it.",
        "encoder": "What to fit on: small, base, large, a Hugging Face repository or a folder.",
        "max_loss": "How much accuracy the classifier's share of the decisions may cost.",
    },
}
# What reading a definition checks beyond its types, as far as a schema can say it.
_LIMITS: dict[str, dict[str, Any]] = {
    "inputs": {"minItems": 1, "uniqueItems": True, "default": ["input"]},
    **{k: {"minProperties": s.fewest, "minItems": s.fewest} | s.schema for k, s in SHAPES.items()},
    "require": {"additionalProperties": {"type": "string", "pattern": f"^{FORM.pattern}$"}},
}


def definition_schema() -> dict[str, Any]:
    parts = msgspec.json.schema(Document)["$defs"]
    for name, part in parts.items():
        for key, described in part["properties"].items():
            if text := _DESCRIPTIONS.get(name, {}).get(key):
                described["description"] = text
    document = parts.pop("Document")
    for key, limits in _LIMITS.items():
        document["properties"][key] |= limits
    given = {"not": {"type": "null"}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **document,
        "title": "faircall definition",
        "description": f"Give exactly one of {listing(SHAPES, 'and')}.",
        "oneOf": [{"required": [shape], "properties": {shape: given}} for shape in SHAPES],
        "$defs": parts,
    }
