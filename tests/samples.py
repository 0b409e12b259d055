"""Small definitions and files that many tests use."""

import json
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
MODEL = "openai/gpt-6-luna"
JUDGE = {"model": MODEL, "instructions": "Rate the review.", "scale": {1: "Bad.", 5: "Good."}}
TOPIC = {"model": MODEL, "instructions": "Sort it.", "choice": ["billing", "bug", "other"]}
RULES = {
    "model": MODEL,
    "instructions": "Check it.",
    "flags": {"rude": "Insults.", "leak": "Leaks."},
}
SEARCH = {
    "model": MODEL,
    "instructions": "You are a helpful assistant.",
    "tools": {
        "web_search": {
            "description": "Look up facts.",
            "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
        }
    },
}


def write_definition(name, document, **changes):
    """JSON is YAML too."""
    Path(name).write_text(json.dumps(document | changes), encoding="utf-8")
    return name


def write_cases(name, cases):
    Path(name).write_text("".join(json.dumps(case) + "\n" for case in cases), encoding="utf-8")
    return name


def unfenced(seen):
    """The text of an asked request's only input."""
    return seen.text.split("\n", 1)[1].rsplit("\n", 1)[0]
