"""The web-search tool's prompts CSV: a definition a row."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from faircall.core.errors import InputError, listing, located
from faircall.files.tables import Table, column_key, find_table
from faircall.files.text import open_text
from faircall.files.yaml_text import LARGEST
from faircall.importers.draft import Draft
from faircall.providers.endpoints import PROVIDERS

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
    notes = []
    try:
        rows = list(table.rows())
    except InputError as error:
        if not (rows := _with_undoubled_quotes(table)):
            raise
        notes.append(f"{error} Meanwhile, each prompt was read up to the last quote of its row.")
    drafts = []
    for number, (line, cells) in enumerate(rows, 1):
        with located(f"{path}, line {line}"):
            row = {column_key(name): cell.strip() for name, cell in cells.items()}
            drafts.append(_draft(path.stem + f"-{number}" * (len(rows) > 1), row))
    for draft in drafts:
        draft.notes += notes
    return drafts


def _with_undoubled_quotes(table: Table) -> list[tuple[int, dict[str, str]]]:
    """Rows found by their `api_source`, each ending in a quoted prompt. Empty in any doubt."""
    *before, last = map(column_key, table.header)
    if last != _PROMPT or "api_source" not in before:
        return []
    with open_text(table.path, LARGEST) as file:
        text = "".join(islice(file, table.header_line, None)).rstrip()
    mark = re.escape(table.delimiter)
    source, plain = f"(?i:{'|'.join(PROVIDERS)})", rf'[^"\n{mark}]*'
    cells = "".join(f"({source if name == 'api_source' else plain}){mark}" for name in before)
    starts = list(re.finditer(f'^{cells}"', text, re.MULTILINE))
    # A row in any other form must not vanish into the prompt above it.
    likely = re.findall(rf'(?:^|{mark})[" ]*{source}[" ]*{mark}', text, re.MULTILINE)
    if not starts or starts[0].start() or len(likely) != len(starts):
        return []
    rows = []
    for start, end in zip(starts, [*(s.start() for s in starts[1:]), len(text)], strict=True):
        prompt = text[start.end() : end].rstrip()
        if not prompt.endswith('"'):
            return []
        inner = prompt[:-1]
        # The prompt is either escaped throughout or not at all.
        inner = inner if '"' in inner.replace('""', "") else inner.replace('""', '"')
        row = dict(zip([*before, last], [*start.groups(), inner], strict=True))
        rows.append((table.header_line + text.count("\n", 0, start.start()) + 1, row))
    return rows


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
