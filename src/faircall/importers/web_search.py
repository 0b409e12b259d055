"""The web-search tool's files: its prompts, cases, results, mined cases and log."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import compress, islice
from pathlib import Path
from typing import Any

import msgspec

from faircall.core.case import Answer, Case, column_key
from faircall.core.definition import ANSWER, ASK, Definition
from faircall.core.errors import InputError, listing, located
from faircall.core.messages import Message
from faircall.core.spelling import number, truth
from faircall.core.verdict import Trial
from faircall.files.reading import open_text
from faircall.files.tables import LONGEST_FIELD, Header, Table, find_table
from faircall.files.yaml_text import LARGEST
from faircall.importers.draft import Draft
from faircall.importers.logs.chat import TIMES, Chat, when
from faircall.importers.values import embedded, field_name, first, objects, truth_in, truth_like
from faircall.shapes.tools import Tools

MESSAGE, CONTEXT, CALL = "triggering_user_message", "prior_messages", "function_call_text"
EXPECTED, FOLLOW_UP, SCORE = "web_search_expected", "follow_up_expected", "Score"
INPUT_COLUMNS = (MESSAGE, "test_question")
MINED_COLUMNS = (EXPECTED, FOLLOW_UP, SCORE, MESSAGE, "context", CALL)
RESULT_COLUMNS = (
    *("result", "score", EXPECTED, "web_search_performed", "test_question"),
    *("api_response", "search_query", "context", "model", "api_source", "comments"),
)
PROMPT = "test_system_prompt"
_SPEAKERS = {"user": "USER_MESSAGE", "assistant": "AGENT_MESSAGE", "system": "SYSTEM_PROMPT"}
_ROLES = {speaker: role for role, speaker in _SPEAKERS.items()}
SPEAKER = re.compile(f"^({'|'.join(_ROLES)}): ?", re.MULTILINE)
_API_SOURCES = ("openai", "anthropic", "azure", "openrouter", "ollama")
_SOURCES = {"openai": "OpenAI", "anthropic": "Anthropic"}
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
    """A definition for each row of a prompts CSV."""
    table = find_table(path, Header(lambda keys: PROMPT in keys, f'"{PROMPT}"'))
    notes = []
    try:
        rows = list(table.rows())
    except InputError as error:
        if not (rows := _with_undoubled_quotes(table)):
            raise
        notes.append(f"{error} Meanwhile, each prompt was read up to the last quote of its row.")
    drafts = []
    for index, (line, cells) in enumerate(rows, 1):
        with located(f"{path}, line {line}"):
            row = {column_key(name): cell.strip() for name, cell in cells.items()}
            drafts.append(_draft(path.stem + f"-{index}" * (len(rows) > 1), row))
    for draft in drafts:
        draft.notes += notes
    return drafts


def _with_undoubled_quotes(table: Table) -> list[tuple[int, dict[str, str]]]:
    """Rows found by their `api_source`, each ending in a quoted prompt. Empty in any doubt."""
    *before, last = map(column_key, table.header)
    if last != PROMPT or "api_source" not in before:
        return []
    with open_text(table.path, LARGEST) as file:
        text = "".join(islice(file, table.header_line, None)).rstrip()
    mark = re.escape(table.delimiter)
    source, plain = f"(?i:{'|'.join(_API_SOURCES)})", rf'[^"\n{mark}]*'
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
    for column in (PROMPT, "test_model", "api_source"):
        if not row.get(column):
            raise InputError(f'"{column}" is empty. Fill it in, or check the quotes above it.')
    if (provider := row["api_source"].lower()) not in _API_SOURCES:
        raise InputError(f'"api_source" is "{row["api_source"]}". Use {listing(_API_SOURCES)}.')
    document: dict[str, Any] = {"description": row["comments"]} if row.get("comments") else {}
    document |= {"model": f"{provider}/{row['test_model']}", "instructions": row[PROMPT]}
    if "{query}" not in row[PROMPT]:
        return Draft(name, document | {"tools": {"web_search": _WEB_SEARCH}})
    document |= {
        "instructions": row[PROMPT].replace("{{", "{").replace("}}", "}"),
        "inputs": ["query"],
        "template": "{query}",
        "scale": {-5: "Surely no search.", 5: "Surely a search."},
        "extras": {
            EXPECTED: "A search is expected.",
            FOLLOW_UP: "A follow-up question is expected.",
        },
        "reply": {"key": "rating", "reason_key": "explanation"},
    }
    note = "This is a ranker, for `faircall mine --ranker`. Its four answers now come as JSON."
    return Draft(name, document, [note])


def as_message(turn: dict[str, Any]) -> dict[str, Any]:
    """An event as a chat message. Any other turn stays as it is."""
    if "event_type" in turn:
        turn = {"role": turn["event_type"], "content": turn.get("message_text")}
    role = _ROLES.get(str(turn.get("role")).strip().upper())
    return turn | {"role": role} if role else turn


def _lines(turns: Iterable[Message]) -> str:
    spoken = (turn for turn in turns if turn.role in _SPEAKERS and turn.content)
    return "\n".join(f"{_SPEAKERS[turn.role]}: {turn.content}" for turn in spoken)


def read_follow_up(
    definition: Definition, record: Mapping[str, Any], expected: Answer, also_ok: tuple[Answer, ...]
) -> tuple[Answer, tuple[Answer, ...]]:
    """Add the follow-up column to `expected` and `also_ok`. Beside a call, either is right."""
    if (asks := truth_in(record, FOLLOW_UP)) is None or not isinstance(definition.shape, Tools):
        return expected, also_ok
    if not expected:
        return (ASK if asks else ANSWER,), also_ok
    return expected, (*also_ok, (ASK,)) if asks else also_ok


def write_follow_up(
    record: Mapping[str, Any],
    column: str,
    value: Any,
    expected: Answer,
    also_ok: tuple[Answer, ...],
) -> tuple[dict[str, Any], tuple[Answer, ...]]:
    """The follow-up field to write beside `value` in `column`, and the rest of `also_ok`."""
    calls, name = truth(value), field_name(record, FOLLOW_UP)
    asks = (ASK,) in also_ok if calls else expected == (ASK,) and calls is False
    # "No call" is spelled by the first column alone; "ask" and "answer" need the second.
    if not name and not (
        column_key(column) == EXPECTED and (asks or (expected and calls is False))
    ):
        return {}, also_ok
    rest = tuple(answer for answer in also_ok if not calls or answer != (ASK,))
    return {name or FOLLOW_UP: truth_like(asks, value) if expected else ""}, rest


def result_row(decision: Definition, model: str, trial: Trial) -> dict[str, Any]:
    """A trial under RESULT_COLUMNS."""
    case, verdict = trial.case, trial.verdict
    wanted = case.expected if verdict is None else decision.shape.wanted(case, verdict.answer)
    expected = bool(decision.shape.fired(wanted)) if isinstance(wanted, tuple) else None
    row = {
        "result": "ERROR",
        "score": case.field("score"),
        EXPECTED: expected,
        "test_question": case.text,
        "api_response": trial.error and trial.error.message,
        "context": _lines(case.context),
        "model": decision.model.id or model,
        "api_source": _SOURCES.get(decision.model.provider, decision.model.provider),
        "comments": decision.document.get("description") or decision.name,
    }
    if verdict is None:
        return row
    called = bool(decision.shape.fired(verdict.labels))
    queries = [call.arguments.get("query", call.arguments) for call in verdict.tool_calls]
    counted = () if wanted is None else decision.shape.tally(wanted, verdict.answer, None)
    return row | {
        "result": next(compress(("TP", "FP", "TN", "FN"), counted), None),
        "web_search_performed": called,
        "api_response": verdict.reply,
        "search_query": queries[0] if len(queries) == 1 else queries or None,
    }


def mined_row(definition: Definition, case: Case, row: dict[str, Any]) -> dict[str, Any]:
    """Rewrite `row`, the record of a mined case, under MINED_COLUMNS."""
    row.pop("expected", None)
    expected, score = case.expected, number(row.pop("score", None))
    if isinstance(expected, tuple):
        row[EXPECTED] = bool(definition.shape.fired(expected))
        if expected:
            row[FOLLOW_UP] = expected != (ANSWER,) and (ASK,) in (expected, *case.also_ok)
        if row[EXPECTED] and case.also_ok == ((ASK,),):
            del row["also_ok"]
    row[SCORE] = None if score is None else f"{score:.2f}"
    row[MESSAGE] = row.pop("input")
    row["context"] = _context_cell(case)
    calls = objects(embedded(row.get("calls")))
    if call := next((call for call in calls if call.get("name") in definition.labels), None):
        parameters = json.dumps(call.get("arguments"), ensure_ascii=False)
        row[CALL] = {"name": call["name"], "parameters": parameters}
    return row


def spoken_turns(case: Case) -> tuple[Message, ...]:
    return tuple(Message(m.role, m.content) for m in case.context if m.role != "tool" and m.content)


def _context_cell(case: Case) -> str:
    """Lines of speakers; or JSON, where a message itself holds what looks like such a line."""
    spoken = spoken_turns(case)
    text = _lines(spoken)
    if sum(map(text.count, ("_MESSAGE:", "SYSTEM_PROMPT:"))) > len(spoken):
        text = msgspec.json.encode(spoken).decode()
    if len(text) > LONGEST_FIELD:
        raise InputError(f"Case {case.id} has too long a context for a table. Write JSON Lines.")
    return text


def logged_call(record: dict[str, Any]) -> Chat:
    """One record of `live_test_cases.json`: a call, and the turns that led to it."""
    chat = Chat(is_call=True, id=first(record, "chat_id"))
    text = record[MESSAGE]
    if not isinstance(text, str) or not text.strip():
        raise InputError(f'"{MESSAGE}" has no text')
    for event in objects(embedded(record.get(CONTEXT))):
        if (role := _ROLES.get(str(event.get("event_type")).upper())) in ("user", "assistant"):
            since = len(chat.messages)
            chat.add_text(role, str(event.get("message_text") or ""))
            chat.set_time(since, event.get("event_timestamp"))
    latest = max(chat.times.values(), default=None)
    if chat.messages[-1:] != [Message("user", text)]:
        chat.add_text("user", text)
    if call := record.get(CALL):
        since = len(chat.messages)
        chat.add({"role": "function_call", "content": call}, "assistant")
        chat.set_time(since, first(record, "function_call_timestamp", "event_timestamp"))
    chat.time = when(first(record, *TIMES, "event_timestamp")) or latest
    chat.model = first(record, "model")
    chat.add_fields(record, ("chat_id", MESSAGE, CONTEXT, CALL, "model", *TIMES))
    return chat
