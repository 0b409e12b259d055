"""Logs as they lie on disk, and calls that they show only in part."""

import gzip
import json
from pathlib import Path

import pytest

from faircall import InputError
from faircall.mine import mine
from tests.samples import write_cases

ASKED = {"role": "user", "content": "Is it raining?"}
REPLIED = {"role": "assistant", "content": "Yes."}
GENERATION = {"id": "g", "traceId": "t", "type": "GENERATION", "input": [ASKED], "output": REPLIED}
TOOL = {"id": "s", "traceId": "t", "type": "TOOL", "name": "web_search", "input": {"q": "rain"}}
UNDER = TOOL | {"parentObservationId": "g"}


def mined(logs, **options):
    summary = mine(logs, "out.jsonl", rank=False, **options)
    return summary, [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_every_file_of_a_folder_is_read_or_named():
    Path("logs").mkdir()
    names = ["a.jsonl", "a.jsonl.1", "a.jsonl.2.gz", "app.log", "b.jsonl.gz"]
    for name in names:
        line = json.dumps({"messages": [{"role": "user", "content": name}]}).encode()
        Path("logs", name).write_bytes(gzip.compress(line) if name.endswith(".gz") else line)
    Path("logs/error.log").write_text("[2026-12-31 09:00] Started\n")
    summary, cases = mined("logs")
    assert [case["input"] for case in cases] == names
    assert summary.notes[0].startswith(f"Skipped {Path('logs/error.log')}")


def test_broken_bytes_cost_only_their_own_record():
    whole = json.dumps([ASKED | {"content": "Идёт ли дождь?"}], ensure_ascii=False).encode()
    cut = whole[: whole.index("ж".encode()) + 1]
    Path("log.jsonl").write_bytes(b"\n".join([cut + b'"}]', whole, cut]))
    summary, cases = mined("log.jsonl")
    assert [case["input"] for case in cases] == ["Идёт ли дождь?"]
    assert summary.unreadable[0].message == "some bytes are not valid text"


def test_a_filter_on_a_field_that_no_turn_has_is_an_error():
    write_cases("log.jsonl", [{"team": "a", "messages": [ASKED, REPLIED]}])
    with pytest.raises(InputError, match='Did you mean "team"'):
        mined("log.jsonl", where="taem!=b")
    assert len(mined("log.jsonl", where="called!=web_search")[1]) == 1


@pytest.mark.parametrize(("name", "called"), [("web_search", "web_search"), (None, "unknown")])
def test_a_result_shows_a_call_that_was_not_logged(name, called):
    result = {"role": "tool", "tool_call_id": "1", "name": name, "content": "Rain."}
    write_cases("log.jsonl", [{"messages": [ASKED, result, REPLIED]}])
    write_cases("out.jsonl", [{"input": ASKED["content"], "expected": "web_search"}])
    summary, [case] = mined("log.jsonl")
    assert (case["production"], case["called"], case["reply"]) == ("call", [called], "Yes.")
    assert summary.misses == []


@pytest.mark.parametrize(
    "records",
    [
        [{"id": "t", "observations": [GENERATION, UNDER]}],
        [{"id": "t", "observations": [GENERATION | {"children": [TOOL]}]}],
        [GENERATION, UNDER],
        [UNDER, GENERATION],
        [GENERATION, TOOL],
    ],
)
def test_a_langfuse_tool_step_is_its_turns_call(records):
    other = GENERATION | {"id": "h", "traceId": "u", "input": "Hello"}
    write_cases("log.jsonl", [*records, other])
    _, (case, unrelated) = mined("log.jsonl")
    assert (case["production"], case["reply"], unrelated["production"]) == ("call", "Yes.", "reply")
    assert case["calls"] == [{"name": "web_search", "arguments": {"q": "rain"}}]


def test_a_picture_logged_as_text_becomes_a_placeholder():
    write_cases("log.jsonl", [{"messages": [ASKED | {"content": "data:image/png;base64,iVBO"}]}])
    assert mined("log.jsonl")[1][0]["input"] == "[image]"
