import json
import os
from pathlib import Path

import pytest

from faircall.mine import mine
from tests.fake import Answer
from tests.samples import JUDGE, MODEL, SEARCH, write_cases, write_definition


def chat(text, tool=None):
    calls = [{"function": {"name": tool, "arguments": "{}"}}] if tool else []
    reply = {"role": "assistant", "content": "Fine.", "tool_calls": calls}
    return {"messages": [{"role": "user", "content": text}, reply]}


def ranker(seen):
    call = "news" in seen.text
    said = {"call_expected": call, "follow_up_expected": "vague" in seen.text}
    return {"reason": "Because.", **said, "score": 4 if call else -4}


def read(name="c.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


@pytest.fixture
def log(provider):
    provider.respond(ranker)
    chats = [
        chat("=poem", "web_search"),
        chat("news"),
        chat("vague"),
        chat("vague news", "web_search"),
    ]
    return write_cases("log.jsonl", chats)


def test_one_call_a_turn_gives_labels_misses_and_needless_calls(provider, cli, log):
    shown = cli("mine", log, "--out", "c.jsonl", "--model", MODEL).out
    assert "did not call web_search: 1" in shown
    found = cli("mine", log, "--out", "c.jsonl", "--model", MODEL, "--json").json
    assert len(provider.requests) == 4
    assert [each["input"] for each in found["misses"]] == ["news"]
    assert [each["input"] for each in found["needless_calls"]] == ["=poem"]
    assert [case["expected"] for case in read()] == ["answer", "web_search", "ask", "web_search"]
    assert (read()[3]["also_ok"], read()[3]["labelled_by"]) == (["ask"], MODEL)


@pytest.mark.parametrize("out", ["c.jsonl", "c.json", "c.csv"])
def test_the_cases_evaluate_as_they_are(provider, cli, log, out):
    mine(log, out, model=MODEL)
    provider.always(calls=[("web_search", {"query": "q"})])
    found = cli("eval", "web-search", "--cases", out, "--model", MODEL, "--json").json
    assert sorted(each["input"] for each in found["failures"]) == ["=poem", "vague"]


@pytest.mark.parametrize(
    ("out", "old", "new"),
    [
        ("c.jsonl", '"expected":"answer"', '"expected":"web_search"'),
        ("c.csv", '"False","False"', '"TRUE","False"'),
    ],
)
def test_mining_again_keeps_an_edited_label(log, out, old, new):
    mine(log, out, model=MODEL)
    Path(out).write_text(Path(out).read_text().replace(old, new))
    for _ in range(2):
        again = mine(log, out, model=MODEL)
        assert (again.count, again.person_count, again.needless_calls) == (4, 1, [])


def test_the_table_starts_with_the_web_search_tools_columns_sorted_by_score(log):
    mine(log, "c.csv", model=MODEL)
    header, best, *_ = Path("c.csv").read_text().splitlines()
    assert header.startswith(
        "web_search_expected,follow_up_expected,Score,triggering_user_message,context,"
        "function_call_text,"
    )
    assert best.startswith('"True","False","4.00","news"')


def test_a_ranker_error_leaves_the_case_unlabelled(provider, cli, log):
    provider.respond(lambda seen: Answer("no") if "poem" in seen.text else ranker(seen))
    assert cli("mine", log, "--out", "c.jsonl", "--model", MODEL).status == 3
    assert ["expected" in case for case in read()] == [False, True, True, True]


def test_contact_details_never_reach_a_remote_ranker(provider):
    text = "a.b+c@mail.example, +44 20 7946 0958, (555) 010-4477, 4111 1111 1111 1111, 2026-05-01"
    turns = [{"role": "assistant", "content": text}, {"role": "user", "content": text}]
    mine(write_cases("log", [turns]), "c.jsonl", model=MODEL)
    assert provider.requests[0].text.count("[email], [phone], [phone], [card], 2026-05-01") == 2
    assert read()[0]["input"] == "[email], [phone], [phone], [card], 2026-05-01"


def private_chat(email="ann@mail.example"):
    call = {"function": {"name": "web_search", "arguments": json.dumps({"query": email})}}
    exchange = [
        {"role": "user", "content": f"I am {email}"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "Card 4111 1111 1111 1111"},
        {"role": "assistant", "content": f"Written to {email}"},
    ]
    fields = {"chat_id": email, "contact": email, "requestId": "ab-446655440000"}
    return {"messages": exchange * 2, **fields}


@pytest.mark.parametrize("out", ["c.jsonl", "c.json", "c.csv"])
def test_the_case_file_is_masked_throughout_unless_asked_not_to(cli, out):
    log = write_cases("log.jsonl", [private_chat()])
    for options, shown in ((["--no-mask"], True), ([], False), (["--no-mask"], True)):
        assert cli("mine", log, "--out", out, "--no-rank", "--json", *options).json["count"] == 2
        text = Path(out).read_text()
        assert ("I am ann@" in text, "ann@" in text or "4111" in text) == (shown, shown)
        assert "ab-446655440000" in text


@pytest.mark.parametrize("out", ["c.jsonl", "c.csv"])
@pytest.mark.parametrize("edited", ["Written to", "I am"])
def test_mining_again_keeps_text_that_was_edited_and_masks_it_if_asked(out, edited):
    log = write_cases("log.jsonl", [private_chat()])
    mine(log, out, rank=False, mask=False)
    Path(out).write_text(saved := Path(out).read_text().replace(edited, "REDACTED"))
    mine(log, out, rank=False, mask=False)
    assert Path(out).read_text() == saved
    assert mine(log, out, rank=False).count == 2
    text = Path(out).read_text()
    assert (text.count("REDACTED [email]"), edited in text, "ann@" in text) == (3, False, False)


@pytest.mark.parametrize("out", ["c.jsonl", "c.csv"])
def test_masking_and_unmasking_again_gives_back_the_file(out):
    log = write_cases("log.jsonl", [private_chat()])
    mine(log, out, rank=False, mask=False)
    first = Path(out).read_text()
    for mask in (True, False):
        mine(log, out, rank=False, mask=mask)
    # The group keeps the hash that took the place of its address.
    assert Path(out).read_text().count("ann@") == first.count("ann@") - 2


def test_mining_again_adds_a_reply_that_was_logged_since_but_not_one_that_was_deleted():
    asked = {"messages": chat("news")["messages"][:1]}
    mine(write_cases("log.jsonl", [asked]), "c.jsonl", rank=False)
    mine(log := write_cases("log.jsonl", [chat("news")]), "c.jsonl", rank=False)
    [case] = read()
    assert (case["production"], case.pop("reply")) == ("reply", "Fine.")
    mine(log, write_cases("c.jsonl", [case]), rank=False)
    assert read() == [case]


def test_chats_named_by_an_address_stay_apart_and_can_be_filtered_on():
    log = write_cases("log.jsonl", [private_chat(), private_chat("bob@mail.example")])
    mine(log, "c.jsonl", rank=False)
    assert len({case["group"] for case in read()}) == 2
    assert mine(log, "d.jsonl", rank=False, where="contact~bob@").count == 2


@pytest.mark.skipif(os.name != "posix", reason="Files have no modes.")
@pytest.mark.parametrize("out", ["c.jsonl", "c.csv"])
def test_a_mined_file_is_the_owners_alone_until_they_share_it(log, out):
    mine(log, out, rank=False)
    assert Path(out).stat().st_mode & 0o777 == 0o600
    Path(out).chmod(0o640)
    mine(log, out, rank=False)
    assert Path(out).stat().st_mode & 0o777 == 0o640


def test_any_tool_and_further_criteria(provider, log):
    test = write_definition("t.yaml", SEARCH, tools={"headlines": "Gives headlines."})
    tone = write_definition("tone.yaml", JUDGE, inputs=["input", "reply"])
    provider.respond(lambda s: {"reason": "So.", "score": 2} if "<reply>" in s.text else ranker(s))
    mine(log, "c.jsonl", model=MODEL, tool=test, criteria=[tone], where=["score>0", "tone=2"])
    assert "headlines: Gives headlines." in provider.requests[0].text
    assert [(c["input"], c["expected"], c["tone"]) for c in read()] == [("news", "headlines", 2)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--model", "learned"], "Name a chat model"),
        (["--model", MODEL, "--where", "score"], "not a condition"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(provider, cli, log, arguments, said):
    result = cli("mine", log, "--out", "c.jsonl", *arguments)
    assert (result.status, said in result.err, provider.requests) == (2, True, [])


def test_findings_can_be_filtered_on(log):
    mine(log, "c.jsonl", model=MODEL, where="finding=miss")
    assert [case["input"] for case in read()] == ["news"]
