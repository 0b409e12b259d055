"""Tool triggers: observing calls, follow-up questions and graded arguments."""

import asyncio
import csv
from pathlib import Path

import pytest

import faircall
from tests.fake import Answer
from tests.samples import MODEL, SEARCH, write_cases, write_definition

APIS = [MODEL, "openai/gpt-6.2-sol", "anthropic/claude-haiku-5-5"]
CALL = Answer(calls=[("web_search", {"query": "weather"})])
OUTCOMES = ("web_search", "ask", "answer")


def obedient(seen):
    """Does what the first word of the user's message says."""
    if not seen.tools:
        return {"label": "ask" if "Which city?" in seen.text else "answer"}
    return {"web_search": CALL, "ask": "Which city?"}.get(seen.text.split()[0], "Paris.")


def evaluated(cases, **changes):
    return faircall.evaluate(faircall.load(SEARCH | changes), cases)


@pytest.mark.parametrize("model", APIS)
def test_an_observed_request_adds_nothing(provider, model):
    provider.script(CALL)
    verdict = asyncio.run(faircall.load(SEARCH | {"model": model}).adecide("Weather?"))
    [seen] = provider.requests
    assert (seen.system, seen.turns) == (SEARCH["instructions"], [("user", "Weather?")])
    assert (seen.tools, seen.schema, seen.body.get("tool_choice")) == (["web_search"], None, None)
    assert verdict.tool_calls[0].arguments == {"query": "weather"}


def test_calls_are_counted_and_a_greeting_is_a_true_negative(provider, cli):
    provider.respond(obedient)
    said = [("web_search a", True), ("web_search b", True), ("web_search c", False)]
    said += [("Good morning", False), ("Scores?", True), ("News?", True)]
    cases = write_cases("c.jsonl", [{"input": text, "expected": e} for text, e in said])
    printed = cli("eval", write_definition("s.yaml", SEARCH, cases=cases), "--json").json
    assert printed["counts"] == {"tp": 2, "fp": 1, "tn": 1, "fn": 2}
    names = ("precision", "recall", "f1", "accuracy", "call_rate")
    values = [printed["metrics"][name]["value"] for name in names]
    assert values == pytest.approx([2 / 3, 1 / 2, 4 / 7, 1 / 2, 1 / 2], abs=1e-4)
    assert len(provider.requests) == 6


@pytest.mark.parametrize("model", APIS)
def test_the_web_search_tools_context_arrives_as_turns(provider, model):
    Path("c.csv").write_text(
        "web_search_expected,follow_up_expected,Score,triggering_user_message,context\n"
        'False,False,-4.00,And there?,"USER_MESSAGE: I am off to Oslo.\nBy train, I hope.\n'
        'AGENT_MESSAGE: Lovely.\nUSER_MESSAGE: It rains here."\n'
    )
    assert evaluated("c.csv", model=model).exact_match_count == 1
    [seen] = provider.requests
    assert seen.turns == [
        ("user", "I am off to Oslo.\nBy train, I hope."),
        ("assistant", "Lovely."),
        ("user", "It rains here."),
        ("user", "And there?"),
    ]


@pytest.mark.parametrize("model", APIS)
def test_an_untidy_history_is_made_acceptable(provider, model):
    call = {"function": {"name": "maps.find", "arguments": '{"q": "Oslo"}'}}
    context = [
        {"role": "system", "content": "Be brief."},
        {"role": "tool", "content": "answers nothing"},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": " "},
        {"role": "assistant", "content": None, "tool_calls": [call, call]},
        {"role": "tool", "content": {"found": True}},
    ]
    examples = [{"input": "News?", "expected": True}, {"input": "Hello", "expected": False}]
    faircall.load(SEARCH | {"model": model, "examples": examples}).decide("Go", context=context)
    [seen] = provider.requests
    assert seen.system.endswith("Be brief.")
    assert seen.turns[-3:] == [
        ("tool", '{"found": true}'),
        ("tool", "(result not shown)"),
        ("user", "Go"),
    ]


@pytest.mark.parametrize("model", APIS)
def test_a_cases_own_tools_are_mended_and_keep_their_names(provider, model):
    properties = {"x": {"type": "float"}, "y": {"type": "any"}, "z": {"type": ["str", "null"]}}
    parameters = {"type": "dict", "properties": properties | {"type": {"type": "tuple"}}}
    names = ["math.add", "math_add", "name with spaces " * 5]
    tools = [{"name": name, "parameters": parameters} for name in names]
    provider.respond(lambda seen: Answer(calls=[(name, {}) for name in seen.tools[:2]]))
    run = evaluated([{"input": "Add", "tools": tools, "expected": names[:2]}], model=model)
    assert run.exact_match_count == 1 and run.metrics["math.add.recall"].value == 1


def test_a_call_where_no_tool_was_offered_is_still_a_call(provider):
    provider.script(CALL)
    assert evaluated([{"input": "x", "tools": [], "expected": False}]).failure_count == 1


@pytest.mark.parametrize("model", APIS)
def test_three_outcomes_fill_a_three_way_matrix(provider, model):
    provider.respond(obedient)
    cases = [{"input": f"{did} {e}", "expected": e} for e in OUTCOMES for did in OUTCOMES]
    run = evaluated(cases, model=model)
    kinds = ("call", "ask", "answer")
    assert run.quality.confusion == {kind: dict.fromkeys(kinds, 1) for kind in kinds}
    assert (run.exact_match_count, len(provider.requests)) == (3, 9 + 6)


def test_an_unwanted_question_is_a_mistake_even_where_none_is_ever_wanted(provider):
    provider.respond(obedient)
    assert evaluated([{"input": "ask me", "expected": "answer"}]).failure_count == 1


def test_where_a_search_and_a_follow_up_are_both_expected_either_is_right(provider, cli):
    provider.respond(obedient)
    rows = "".join(f"True,True,{did} now\n" for did in OUTCOMES)
    Path("c.csv").write_text(
        f"web_search_expected,follow_up_expected,triggering_user_message\n{rows}"
    )
    file = write_definition("s.yaml", SEARCH, cases="c.csv")
    assert [f["input"] for f in cli("eval", file, "--json").json["failures"]] == ["answer now"]


def test_the_follow_up_check_can_be_replaced_or_switched_off(provider):
    provider.respond(obedient)
    Path("marks.py").write_text(
        "def read(input, reply): return 'ask' if '.' in reply else 'answer'"
    )
    own = {
        "model": "python/marks.py:read",
        "inputs": ["input", "reply"],
        "choice": ["ask", "answer"],
    }
    cases = [{"input": "Capital?", "expected": "ask"}]
    assert evaluated(cases, follow_up=own).trials[0].verdict.labels == ("ask",)
    assert evaluated(cases, follow_up=False).trials[0].verdict.labels == ()
    assert len(provider.requests) == 2


def test_a_failed_follow_up_check_is_an_error(provider):
    provider.always("Which city?")
    [trial] = evaluated([{"input": "x", "expected": "ask"}]).errors
    assert "follow-up check" in trial.error.message


def test_follow_up_checks_overlap_with_the_first_calls(provider):
    provider.respond(
        lambda seen: Answer("Late.", delay=0.5) if seen.text == "slow" else obedient(seen)
    )
    cases = write_cases("c.jsonl", [{"input": text, "expected": "ask"} for text in ("slow", "ask")])
    faircall.evaluate(faircall.load(SEARCH), cases)
    finished = ["Late." in seen.text for seen in provider.requests if not seen.tools]
    assert finished == [False, True]


def test_the_argument_judge_sees_the_conversation_and_the_call(provider):
    provider.respond(lambda seen: CALL if seen.tools else {"reason": "No city.", "score": 2})
    case = {"input": "Weather?", "expected": True, "context": "USER_MESSAGE: I am in Oslo."}
    cases = [case, {"input": "Again", "expected": "ask"}]
    run = evaluated(cases, argument_judge=True)
    verdict = run.trials[0].verdict
    assert (verdict.argument_score, verdict.argument_reason) == (2, "No city.")
    assert any(
        "Oslo" in seen.text and '"query": "weather"' in seen.text for seen in provider.requests
    )


def test_the_results_csv_has_eleven_columns_and_reads_back_as_cases(provider, cli):
    provider.respond(lambda seen: Answer(status=400) if seen.text == "down" else obedient(seen))
    said = [("web_search", True), ("=1+1", True), ("down", False)]
    cases = [
        {"input": text, "expected": e, "score": -2.5, "context": "user: Hi"} for text, e in said
    ]
    file = write_definition("s.yaml", SEARCH, cases=write_cases("c.jsonl", cases))
    assert cli("eval", file, "--out", "r.csv").status == 3
    header, *rows = csv.reader(Path("r.csv").read_text(encoding="utf-8-sig").splitlines())
    assert len(header) == 11
    assert [(row[0], row[1], row[4], row[6]) for row in rows] == [
        ("TP", "-2.5", "web_search", "weather"),
        ("FN", "-2.5", "'=1+1", ""),
        ("ERROR", "-2.5", "down", ""),
    ]
    first, again = (evaluated(name).trials for name in ("c.jsonl", "r.csv"))
    assert [(t.case.id, t.case.expected) for t in again] == [
        (t.case.id, t.case.expected) for t in first
    ]
