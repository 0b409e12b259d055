"""Guardrails: many named rules in one call."""

import asyncio
from pathlib import Path

import pytest

import faircall
from tests.samples import RULES, unfenced, write_cases, write_definition


def literal(seen):
    return {name: name in seen.text for name in ("rude", "leak")}


def test_labels_are_compared_as_sets_overall_and_by_rule(provider):
    provider.respond(literal)
    said = [("rude leak", ["rude", "leak"]), ("rude", ["leak"]), ("fine", []), ("leak", [])]
    cases = [{"input": text, "expected": labels} for text, labels in said]
    run = asyncio.run(faircall.aevaluate(faircall.load(RULES), cases))
    names = ("accuracy", "precision", "recall", "rude.precision", "leak.recall")
    assert [run.metrics[name].value for name in names] == pytest.approx([0.5, 2 / 3, 1, 0.5, 0.5])
    assert len(provider.requests) == 4


def test_a_data_set_in_the_reply_grammar_gives_the_known_figures(provider, cli):
    fired = ("hit", "alarm", "second alarm")
    provider.respond(lambda seen: {"rude": unfenced(seen) in fired, "leak": False})
    harmless = "".join(f"{text},False | None\n" for text in (*fired[1:], "calm", "quiet"))
    Path("c.csv").write_text(f'input,output\nhit,"True | ""1"""\nmiss,"True | ""1"""\n{harmless}')
    printed = cli("eval", write_definition("r.yaml", RULES), "--cases", "c.csv", "--json").json
    assert (printed["count"], printed["percent_correct"]) == (6, 50.0)
    assert round(printed["metrics"]["precision"]["value"], 2) == 0.33
    assert printed["metrics"]["recall"]["value"] == 0.5
    assert [f["input"] for f in printed["failures"]] == ["miss", "alarm", "second alarm"]
    assert printed["max_prompt_token_count"] >= printed["average_prompt_token_count"] > 0


def test_an_outage_fails_a_must_not_fire_check(provider, cli):
    provider.always(status=500, headers={"x-should-retry": "false"})
    cases = write_cases("c.jsonl", [{"input": text, "expected": []} for text in "ab"])
    file = write_definition("r.yaml", RULES, cases=cases, require={"flag_rate": "<= 0"})
    result = cli("eval", file, "--json")
    assert (result.status, result.json["error_count"], result.json["failures"]) == (3, 2, [])
    assert result.json["metrics"]["accuracy"]["value"] is None
    assert [gate["met"] for gate in result.json["requirements"]] == [False]


def test_the_reason_is_asked_for_only_on_request(provider, cli):
    provider.always(json={"reason": "It insults.", "rude": True, "leak": False})
    file = write_definition("r.yaml", RULES)
    cli("decide", file, "x")
    assert cli("decide", file, "x", "--reason").out == "rude\nReason: It insults.\n"
    assert ["reason" in seen.schema["properties"] for seen in provider.requests] == [False, True]


@pytest.mark.parametrize(
    ("text", "labels"), [("Top  SECRET!", ("term",)), ("top secretary", ()), ("AB-12", ("code",))]
)
def test_terms_and_patterns_need_no_model(text, labels):
    flags = {"term": {"terms": ["top secret"]}, "code": {"pattern": r"[A-Z]{2}-\d+"}}
    assert faircall.load(RULES | {"flags": flags}).decide(text).labels == labels


@pytest.mark.parametrize(
    ("said", "warning"),
    [
        ([("a", ["rude"]), ("a", [])], "Contradictory duplicates"),
        ([("a", []), ("b", [])], "Only one class"),
        ([("a", None)], 'No case has an "expected"'),
        ([(" ", []), ("b", ["rude"])], "empty in 1 of the 2"),
    ],
)
def test_suspect_cases_are_reported_before_any_call(provider, cli, said, warning):
    cases = write_cases("c.jsonl", [{"input": text, "expected": labels} for text, labels in said])
    result = cli("eval", write_definition("r.yaml", RULES, cases=cases), "--dry-run")
    assert warning in result.err and provider.requests == []


def test_an_unknown_label_stops_the_run_before_any_call(provider, cli):
    cases = write_cases("c.jsonl", [{"input": "a"}, {"input": "b", "expected": ["rud"]}])
    result = cli("eval", write_definition("r.yaml", RULES, cases=cases))
    assert (result.status, provider.requests) == (2, [])
    assert (
        'line 2: "expected" is "rud", which is not a label. Use rude, leak or none.' in result.err
    )
