"""The web-search tool's prompts CSV: a definition a row."""

from pathlib import Path
from typing import Any

from faircall.core.errors import InputError, listing, located
from faircall.files.importing.draft import Draft
from faircall.files.tables import column_key, find_table
from faircall.models.endpoints import PROVIDERS

_PROMPT = "test_system_prompt"
# The other tool's own words: a tool's description is part of what is measured.
_WEB_SEARCH = {
    "description": "Search the internet for up-to-date information.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "The search query."}},
        "required": ["query"],
    },
}


def prompt_rows(path: Path) -> list[Draft]:
    table = find_table(path, lambda keys: _PROMPT in keys, f'"{_PROMPT}"')
    rows = list(table.rows())
    drafts = []
    for number, (line, cells) in enumerate(rows, 1):
        with located(f"{path}, line {line}"):
            row = {column_key(name): cell.strip() for name, cell in cells.items()}
            drafts.append(_draft(path.stem + f"-{number}" * (len(rows) > 1), row))
    return drafts


def _draft(name: str, row: dict[str, str]) -> Draft:
    for column in (_PROMPT, "test_model", "api_source"):
        if not row.get(column):
            raise InputError(f'"{column}" is empty. Fill it in, or check the quotes above it.')
    if (provider := row["api_source"].lower()) not in PROVIDERS:
        raise InputError(f'"api_source" is "{row["api_source"]}". Use {listing(PROVIDERS)}.')
    document: dict[str, Any] = {"description": row["comments"]} if row.get("comments") else {}
    document |= {"model": f"{provider}/{row['test_model']}", "instructions": row[_PROMPT]}
    if "{query}" not in row[_PROMPT]:
        return Draft(name, document | {"tools": {"web_search": _WEB_SEARCH}})
    document |= {
        "instructions": row[_PROMPT].replace("{{", "{").replace("}}", "}"),
        "inputs": ["query"],
        "template": "{query}",
        "scale": {-5: "Surely no search.", 5: "Surely a search."},
        "extras": {
            "web_search_expected": "A search is expected.",
            "follow_up_expected": "A follow-up question is expected.",
        },
        "reply": {"key": "rating", "reason_key": "explanation"},
    }
    note = "This is a ranker, for `faircall mine --ranker`. Its four answers now come as JSON."
    return Draft(name, document, [note])
