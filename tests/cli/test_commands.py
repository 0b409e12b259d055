"""init, prompt, decide and runs, and what the terminal shows."""

import json
from pathlib import Path

import pytest

from tests.samples import JUDGE, MODEL, SEARCH, TOPIC, unfenced, write_cases, write_definition

PAIR = JUDGE | {"inputs": ["task", "answer"]}


def test_init_copies_a_starter_and_overwrites_nothing(cli):
    assert "sentiment" in cli("init").out.split()
    assert cli("init", "sentiment", "ours").status == 0
    Path("ours/sentiment.jsonl").write_text("mine")
    Path("ours/sentiment.yaml").unlink()
    assert cli("init", "sentiment", "ours").status == 2
    assert [path.read_text() for path in Path("ours").iterdir()] == ["mine"]


@pytest.mark.parametrize("verb", ["init", "prompt"])
def test_a_misspelled_starter_gets_a_suggestion(cli, verb):
    result = cli(verb, "sentimant")
    assert (result.status, result.out) == (2, "") and "Did you mean sentiment?" in result.err


def test_prompt_shows_the_system_then_the_user_prompt_without_a_key(cli):
    system, user = cli("prompt", write_definition("j.yaml", PAIR)).out.split("--- user ---")
    assert "Rate the review." in system and "1: Bad." in system
    assert "{task}" in user and "{answer}" in user


@pytest.mark.parametrize("model", [MODEL, "anthropic/claude-haiku-5-5"])
@pytest.mark.parametrize("starter", ["web-search", "jailbreak", "sentiment"])
def test_prompt_prints_exactly_what_decide_sends(provider, cli, starter, model):
    printed = cli("prompt", starter, "a=b", "--model", model, "--json").json
    assert cli("decide", starter, "a=b", "--model", model).status == 0
    assert [seen.body for seen in provider.requests] == [printed]


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (["task=t", "answer=a=1"], ""),
        (["--input", "answer=a=1", "--input", "task=t"], ""),
        ([], '\ufeff{"task": "t", "answer": "a=1"}\n'),
    ],
)
def test_decide_takes_named_inputs(provider, cli, arguments, stdin):
    provider.always(json={"reason": "Right.", "score": 5})
    result = cli("decide", write_definition("j.yaml", PAIR), *arguments, stdin=stdin)
    assert result.out == "5: Good.\nReason: Right.\n"
    assert provider.requests[0].text == "<task>\nt\n</task>\n\n<answer>\na=1\n</answer>"


def test_decide_reads_stdin_beside_a_context(provider, cli):
    provider.always(calls=[("web_search", {"query": "Oslo"})])
    file = write_definition("s.yaml", SEARCH)
    result = cli("decide", file, "--input", "context=user: Oslo", "--json", stdin="Weather?\n")
    assert result.json["tool_calls"] == [{"name": "web_search", "arguments": {"query": "Oslo"}}]
    assert provider.requests[0].turns == [("user", "Oslo"), ("user", "Weather?")]


@pytest.mark.parametrize("arguments", [[], ["text"], ["task=t"], ["task=t", "--cases", "c.csv"]])
def test_decide_refuses_incomplete_input(provider, cli, arguments):
    result = cli("decide", write_definition("j.yaml", PAIR), *arguments)
    assert (result.status, provider.requests) == (2, [])


def test_decide_gives_a_line_for_each_case_in_order_and_marks_errors(provider, cli):
    provider.respond(lambda seen: {"label": unfenced(seen)})
    cases = write_cases("c.jsonl", [{"input": text} for text in ("bug", "?", "other")])
    file = write_definition("t.yaml", TOPIC)
    result = cli("decide", file, "--cases", cases, "--json")
    rows = [json.loads(line) for line in result.out.splitlines()]
    assert [row.get("labels") for row in rows] == [["bug"], None, ["other"]]
    assert (result.status, rows[1]["error"]["kind"]) == (3, "unreadable")
    alone = cli("decide", file, "?")
    assert (alone.status, alone.out) == (3, "")


def test_runs_lists_the_newest_first(provider, cli):
    assert cli("runs", "--json").json == [] and not Path(".faircall").exists()
    cases = write_cases("c.jsonl", [{"input": "a", "expected": "bug"}])
    ids = [
        cli("eval", write_definition(f"{n}.yaml", TOPIC, cases=cases), "--json").json["run"]
        for n in "xy"
    ]
    assert [row["run"] for row in cli("runs", "--json").json] == ids[::-1]
    listed = cli("runs", "--limit", 1).out
    assert ids[1] in listed and ids[0] not in listed


def test_the_summary_shows_mistakes_as_plain_text(provider, cli):
    provider.always(json={"reason": "\x1b[2Jgone", "score": 1})
    cases = write_cases("c.jsonl", [{"input": "[/bold] :smile: \x1b]0;x\x07", "expected": 5}])
    file = write_definition("j.yaml", JUDGE, cases=cases)
    summary = cli("eval", file).out
    assert "Mistakes: 1" in summary and "[/bold] :smile:" in summary and "Always 5" in summary
    assert "\x1b" not in summary + cli("decide", file, "x").out + cli("eval", file, "--json").out
