import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faircall import InputError
from faircall.mine import amine, mine
from tests.samples import write_cases

HI, HELLO = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
RAIN, QUERY = {"role": "user", "content": "Rain?"}, {"query": "rain"}
HISTORY = [HI, HELLO, RAIN]
FUNCTION = {"name": "web_search", "arguments": json.dumps(QUERY)}
CALL = {"role": "assistant", "tool_calls": [{"id": "c", "function": FUNCTION}]}
USE = {"type": "server_tool_use", "id": "c", "name": "web_search", "input": QUERY}
PARTS = [{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in HISTORY]
SPAN = {
    "gen_ai.input.messages": PARTS,
    "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "tool_call", **FUNCTION}]}],
}
PAIRS = [{"key": key, "value": {"stringValue": json.dumps(value)}} for key, value in SPAN.items()]
STEP = {"type": "GENERATION", "input": json.dumps(HISTORY), "output": CALL}
EVENTS = [("SYSTEM_PROMPT", "Be kind"), ("USER_MESSAGE", "Hi"), ("AGENT_MESSAGE", None)]
EVENTS += [("AGENT_MESSAGE", "Hello"), ("USER_MESSAGE", "Rain?")]
SHARED = [("human", "Hi"), ("gpt", "Hello"), ("human", "Rain?")]
SHARED += [("function_call", json.dumps(FUNCTION)), ("observation", "Wet")]


def node(parent, role, text, recipient="all"):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "content": content, "recipient": recipient}
    return {"parent": parent, "message": message}


LOGS = {
    "chat": [{"messages": [{"role": "system", "content": "Be kind"}, *HISTORY, CALL]}],
    "bare": [[*HISTORY, CALL]],
    "calls": [
        {"request": {"messages": [HI]}, "response": {"choices": [{"message": HELLO}]}},
        {"request": {"messages": HISTORY}, "response": {"choices": [{"message": CALL}]}},
    ],
    "responses": [
        {"request": {"input": "Hi"}, "response": {"id": "r1", "output": [HELLO]}},
        {
            "request": {"input": [RAIN], "previous_response_id": "r1"},
            "response": {"output": [{"type": "web_search_call", "action": QUERY}]},
        },
    ],
    "anthropic": [
        {"request": {"messages": HISTORY}, "response": {"role": "assistant", "content": [USE]}}
    ],
    "sharegpt": [{"conversations": [{"from": who, "value": said} for who, said in SHARED]}],
    "chatgpt": [
        {
            "mapping": {
                "d": node("c", "assistant", 'search("rain")', "browser"),
                "a": node(None, "user", "Hi"),
                "b": node("a", "assistant", "Hello"),
                "c": node("b", "user", "Rain?"),
            }
        }
    ],
    "langfuse": [{"trace": {"id": "t"}, "observations": [{"type": "SPAN"}, STEP]}],
    "langfuse rows": [{"data": [STEP | {"traceId": "t"}]}],
    "otel": [{"attributes": SPAN}],
    "otlp": [{"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": PAIRS}]}]}]}],
    "web-search tool": [
        {
            "triggering_user_message": "Rain?",
            "function_call_text": json.dumps(
                {"name": "web_search", "parameters": json.dumps(QUERY)}
            ),
            "prior_messages": [{"event_type": kind, "message_text": said} for kind, said in EVENTS],
        }
    ],
}


def mined(log, **options):
    Path("out.jsonl").unlink(missing_ok=True)
    summary = mine(log, "out.jsonl", rank=False, **options)
    return summary, [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("name", LOGS)
def test_every_format_gives_the_same_cases(name):
    Path("log.json").write_text(json.dumps(LOGS[name], indent=1), encoding="utf-16")
    for log in ("log.json", write_cases("log.jsonl", LOGS[name])):
        summary, (hi, rain) = mined(log)
        assert summary.unreadable == []
        assert (hi["input"], hi["production"], hi["reply"]) == ("Hi", "reply", "Hello")
        assert (rain["input"], rain["context"]) == ("Rain?", [HI, HELLO])
        assert rain["calls"] == [{"name": "web_search", "arguments": QUERY}]
        assert rain["group"] == hi["group"]


def test_unreadable_records_are_located_and_cost_only_themselves():
    good = [
        json.dumps({"messages": [{"role": "user", "content": text}]}) for text in ("a", "b\ud83d")
    ]
    Path("log").write_text("\n".join([good[0], '{"messages": [', "oops", '{"x": 1}', good[1]]))
    summary, cases = mined("log")
    assert [each.place for each in summary.unreadable] == [f"log, line {n}" for n in (2, 3, 4)]
    assert [case["input"] for case in cases] == ["a", "b?"]


def test_a_broken_item_of_a_list_is_skipped():
    chats = [{"messages": [{"role": "user", "content": text}]} for text in "abc"]
    Path("log").write_text(json.dumps(chats, indent=2).replace('"b"', "b"))
    summary, cases = mined("log")
    assert ([case["input"] for case in cases], summary.unreadable_count) == (["a", "c"], 1)


def test_fields_are_kept_and_filtered_on_but_are_never_labels_or_keys():
    own = {"metadata": {"plan": "pro", "expected": "ask"}, "api_key": "sk-1", "latency_ms": 250}
    records = [{"messages": [HI, HELLO], "time": "2026-05-01", **own}, {"messages": [RAIN]}]
    _, (case,) = mined(write_cases("log", records), where="plan=pro", since="2026-04-01")
    assert (case["lag"], case["log_expected"]) == (0.25, "ask")
    assert not case.keys() & {"expected", "api_key"}


def test_a_log_is_never_written_over():
    with pytest.raises(InputError, match="would be lost"):
        mine(write_cases("log.jsonl", LOGS["chat"]), "log.jsonl", rank=False)


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1), st.sampled_from([None, 1]))
def test_any_texts_come_through_once_each(texts, indent):
    padding = "x" * 30_000  # So that records straddle the reads.
    chats = [{"pad": padding, "messages": [{"role": "user", "content": t}]} for t in texts]
    Path("log").write_text(json.dumps(chats, indent=indent))
    assert [case["input"] for case in mined("log")[1]] == list(dict.fromkeys(texts))


def test_async_mining_writes_the_same_cases():
    log = write_cases("log.jsonl", LOGS["responses"])
    asyncio.run(amine(log, "async.jsonl", rank=False))
    _, cases = mined(log)
    assert [json.loads(line) for line in Path("async.jsonl").read_bytes().splitlines()] == cases
