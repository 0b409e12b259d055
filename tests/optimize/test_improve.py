import json
import os
import re
import signal
from pathlib import Path

import pytest

import faircall
from faircall.optimize.improvement import Improver
from tests.fake import Answer
from tests.numbered import start, until
from tests.samples import JUDGE, MODEL, SEARCH, TOPIC, unfenced, write_cases, write_definition
from tests.simulated import coin

FLAG = {"model": MODEL, "instructions": "Check the message.", "flags": {"urgent": "Cannot wait."}}
RULE = "Anything about weather counts."


def cases_of(label, count=120):
    """Even cases are about the weather; each names its split in its text."""
    splits = ["train", "dev", "test"]
    return [
        {
            "input": f"{('weather', 'history')[n % 2]} {splits[n % 3]} {n}",
            "expected": label(n),
            "split": splits[n % 3],
        }
        for n in range(count)
    ]


CASES = cases_of(lambda n: n % 2 == 0)


def is_writer(seen):
    return seen.system.startswith("You improve prompts")


def needs_the_rule(rewrite=RULE):
    def respond(seen):
        if is_writer(seen):
            return rewrite
        return {"urgent": rewrite in seen.system and "weather" in seen.text}

    return respond


def fetch_best(cli, said):
    """Run the command that `improve` gave for its best candidate."""
    *command, name = re.search("`faircall (report .*?)`", said)[1].split()
    assert cli(*command, name).status == 0
    best = faircall.load(name)
    Path(name).unlink()
    return best


def test_a_rewrite_that_helps_is_kept_with_the_files_comments(cli, provider):
    provider.respond(needs_the_rule())
    write_cases("cases.jsonl", CASES)
    original = (
        f"# Why this exists.\nmodel: {MODEL}\ninstructions: Check the message.\n"
        "flags:\n  urgent: Cannot wait.  # Agreed with support.\ncases: cases.jsonl\n"
    )
    Path("d.yaml").write_text(original)
    result = cli("improve", "d.yaml", "--out", "new/better.yaml")
    assert result.status == 0
    assert result.out.splitlines()[-1].startswith("A reliable gain")
    assert re.search(rf"^\+.*{RULE}", result.out, re.MULTILINE)
    assert Path("d.yaml").read_text() == original
    written = Path("new/better.yaml").read_text()
    assert "# Why this exists." in written
    assert "urgent: Cannot wait.  # Agreed with support." in written
    assert cli("eval", "new/better.yaml", "--json").json["percent_correct"] == 100


def test_test_is_touched_once_at_the_end_and_dev_is_never_shown(provider):
    provider.respond(needs_the_rule())
    found = faircall.improve(faircall.load(FLAG), CASES)
    on_test = [" test " in json.dumps(seen.body) for seen in provider.requests]
    assert on_test == [False] * (len(on_test) - 80) + [True] * 80
    for seen in provider.requests:
        shown = seen.text if is_writer(seen) else str(seen.turns[:-1])
        assert " dev " not in shown
    assert found.calls == len(provider.requests)
    assert len(found.comparison.fixed) == 20


def test_weak_candidates_meet_few_cases(provider):
    provider.respond(needs_the_rule())
    steps = faircall.improve(faircall.load(FLAG), CASES).steps
    dropped = [step.cases for step in steps if step.fate == "dropped"]
    assert min(dropped) == 16
    assert next(step.cases for step in steps if step.fate == "best so far") == 40


def test_examples_teach_a_tool_trigger_and_can_be_exported(cli, provider):
    def respond(seen):
        if not seen.tools:
            return "It happened long ago."
        taught = sum("long ago" in text for role, text in seen.turns if role == "assistant") >= 4
        if taught and "history" in seen.text:
            return "I know."
        return Answer(calls=[("web_search", {"query": "forecast"})])

    provider.respond(respond)
    write_definition("d.yaml", SEARCH, cases=write_cases("cases.jsonl", CASES))
    for form, api in (("openai", "chat"), ("responses", "responses"), ("anthropic", "messages")):
        result = cli("improve", "d.yaml", "--out", "new.yaml", "--force", "--export", form)
        assert "A reliable gain" in result.err
        body = result.json | {"model": "any"} | ({"max_tokens": 9} if api == "messages" else {})
        body["input" if api == "responses" else "messages"].append(
            {"role": "user", "content": "history of my own"}
        )
        status, reply = provider.answer(api, body)
        assert (status, "I know." in json.dumps(reply)) == (200, True)
    assert list(faircall.load("new.yaml").labels) == ["web_search"]


def with_chances(key, chances):
    top = max(chances, key=chances.get)
    tokens = [(f'{{"{key}":', {}), (top, chances), ("}", {})]
    return Answer("".join(token for token, _ in tokens), logprobs=tokens)


def test_a_threshold_meets_a_floor_of_precision(provider):
    def respond(seen):
        if is_writer(seen):
            return ""
        number = int(unfenced(seen).split()[-1])
        chance = {0: 0.4, 2: 0.15, 1: 0.15, 3: 0.02}[number % 4]
        return with_chances("urgent", {"true": chance, "false": 1 - chance})

    provider.respond(respond)
    plain = faircall.improve(faircall.load(FLAG), CASES).comparison.metrics
    assert (plain["recall"].after, plain["precision"].after) == (1, pytest.approx(2 / 3))
    floored = faircall.improve(faircall.load(FLAG), CASES, min_precision=0.9).comparison.metrics
    assert (floored["recall"].after, floored["precision"].after) == (0.5, 1)


def test_a_scale_is_calibrated(provider):
    def respond(seen):
        if is_writer(seen):
            return ""
        high = 0.05 + 0.1 * (int(unfenced(seen).split()[-1]) % 5)
        return with_chances("score", {"4": 1 - high, "5": high})

    provider.respond(respond)
    found = faircall.improve(
        faircall.load(JUDGE | {"reason": False}), cases_of(lambda n: n % 5 + 1)
    )
    assert found.reliable
    assert found.comparison.metrics["kappa"].after == 1


@pytest.mark.parametrize("meanings", [False, True])
def test_meanings_change_only_on_request_and_names_never(provider, meanings):
    def respond(seen):
        if is_writer(seen):
            return "Rain or sun." if "description of the label" in seen.text else "Take more care."
        return {"label": "bug" if "Rain" in seen.system and "weather" in seen.text else "other"}

    provider.respond(respond)
    cases = cases_of(lambda n: ("bug", "other")[n % 2])
    found = faircall.improve(faircall.load(TOPIC), cases, meanings=meanings)
    assert list(found.decision.labels) == TOPIC["choice"]
    assert found.reliable == any(found.decision.labels.values()) == meanings


@pytest.mark.parametrize(
    ("rewrite", "why"),
    [
        ("Messages about Llanfairfechan are urgent.", 'copies "llanfairfechan"'),
        ("llanfairfechan matters a lot.", 'copies "llanfairfechan"'),
        ('Flag "is the river bursting its banks" too.', "copies"),
        ("Call 020 7946 0958 about the weather.", "phone or card number"),
        ("Think hard. " * 80, "bloats"),
    ],
)
def test_a_rewrite_that_copies_or_bloats_is_rejected(provider, rewrite, why):
    provider.respond(needs_the_rule(rewrite.strip()))
    rare = {"input": "is the river bursting its banks in Llanfairfechan", "expected": True}
    found = faircall.improve(faircall.load(FLAG), [rare | {"split": "train"}, *CASES])
    assert any(why in step.fate for step in found.steps)
    assert found.decision.instructions == FLAG["instructions"]
    assert found.sentence.startswith("No reliable gain")


@pytest.mark.parametrize("limit", [100, 150, 260])
def test_the_limit_on_calls_is_hard_and_the_test_still_runs(provider, limit):
    provider.respond(needs_the_rule())
    found = faircall.improve(faircall.load(FLAG), CASES, max_calls=limit)
    assert len(provider.requests) <= limit
    assert found.comparison.paired == 40


def test_a_limit_too_small_for_the_test_is_refused(provider):
    with pytest.raises(faircall.InputError, match="final test needs 80 calls"):
        faircall.improve(faircall.load(FLAG), CASES, max_calls=60)
    assert provider.requests == []


def test_the_limit_on_cost_is_hard(provider):
    provider.respond(needs_the_rule())
    free = faircall.improve(faircall.load(FLAG), CASES)
    found = faircall.improve(faircall.load(FLAG), CASES, max_cost=free.cost / 2)
    assert 0 < found.cost <= free.cost / 2
    assert found.comparison.paired == 40


def test_an_outage_stops_the_search_and_a_second_run_resumes(cli, provider):
    write_definition("d.yaml", FLAG, cases=write_cases("cases.jsonl", CASES))
    down = Answer(status=429, error={"type": "insufficient_quota"})

    def is_late(seen):
        """The winner of the first round meets train only once it has won."""
        return not is_writer(seen) and RULE in seen.system and " train " in seen.text

    provider.respond(lambda seen: down if is_late(seen) else needs_the_rule()(seen))
    stopped = cli("improve", "d.yaml", "--out", "new.yaml")
    assert (stopped.status, Path("new.yaml").exists()) == (3, False)
    assert RULE in fetch_best(cli, stopped.err).instructions
    answered = {json.dumps(seen.body) for seen in provider.requests if not is_late(seen)}
    provider.requests.clear()
    provider.respond(needs_the_rule())
    assert cli("improve", "d.yaml", "--out", "new.yaml", "--json").json["reliable"]
    asked_again = [json.dumps(seen.body) for seen in provider.requests if not is_writer(seen)]
    assert answered.isdisjoint(asked_again)


def test_a_named_writer_does_the_rewriting(provider):
    provider.respond(needs_the_rule())
    faircall.improve(faircall.load(FLAG), CASES, writer="anthropic/claude-opus-5-6")
    assert all(is_writer(seen) == (seen.api == "messages") for seen in provider.requests)
    assert any(map(is_writer, provider.requests))


def test_luck_on_dev_is_not_called_a_gain(provider):
    provider.respond(
        lambda seen: RULE if is_writer(seen) else {"urgent": coin(seen.system, seen.turns) < 0.5}
    )
    shuffles = [cases_of(lambda n, seed=seed: coin(seed, n) < 0.5) for seed in range(3)]
    searches = [faircall.improve(faircall.load(FLAG), cases, max_calls=400) for cases in shuffles]
    assert any(step.fate == "best so far" for found in searches for step in found.steps)
    assert not any(found.reliable for found in searches)


def test_the_original_is_never_the_target(cli):
    write_definition("d.yaml", FLAG)
    assert "left untouched" in cli("improve", "d.yaml", "--out", "./d.yaml").err


@pytest.mark.skipif(os.name != "posix", reason="It sends a signal.")
def test_ctrl_c_keeps_the_best_so_far_and_a_second_run_resumes(cli, provider):
    write_definition("d.yaml", FLAG, cases=write_cases("cases.jsonl", CASES))
    hung = []

    def hangs_once_something_is_kept(seen):
        if is_writer(seen) or RULE not in seen.system or " train " not in seen.text:
            return needs_the_rule()(seen)
        hung.append(seen)
        return Answer("late", delay=30)

    provider.respond(hangs_once_something_is_kept)
    command = ("improve", "d.yaml", "--out", "new.yaml")
    with start(
        *command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        until(lambda: hung or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert (process.returncode, "Traceback" in said, "unproven" in said) == (130, False, True)
    assert RULE in fetch_best(cli, said).instructions
    answered = [seen for seen in provider.requests if not any(seen is each for each in hung)]
    provider.requests.clear()
    provider.respond(needs_the_rule())
    assert cli("improve", "d.yaml", "--out", "new.yaml", "--json").json["reliable"]
    again = {json.dumps(seen.body) for seen in provider.requests}
    assert again.isdisjoint(json.dumps(seen.body) for seen in answered if not is_writer(seen))


def test_a_search_that_stops_with_nothing_leaves_an_earlier_result_alone(cli, provider):
    write_definition("d.yaml", FLAG, cases=write_cases("cases.jsonl", CASES))
    Path("new.yaml").write_text("last week's")
    provider.always(status=429, error={"type": "insufficient_quota"})
    assert cli("improve", "d.yaml", "--out", "new.yaml", "--force").status == 3
    assert Path("new.yaml").read_text() == "last week's"


def test_a_file_is_replaced_only_with_force(cli, provider):
    provider.respond(needs_the_rule())
    write_definition("d.yaml", FLAG, cases=write_cases("cases.jsonl", CASES))
    Path("new.yaml").write_text("last week's")
    refused = cli("improve", "d.yaml", "--out", "new.yaml")
    assert (refused.status, "--force" in refused.err, provider.requests) == (2, True, [])
    assert cli("improve", "d.yaml", "--out", "new.yaml", "--force").status == 0
    assert RULE in faircall.load("new.yaml").instructions
    assert "already exists" in cli("report", "last", "--out", "new.yaml").err


def test_without_a_reliable_gain_the_best_is_only_in_the_store(cli, provider):
    provider.respond(lambda s: {"urgent": False} if " test " in s.text else needs_the_rule()(s))
    write_definition("d.yaml", FLAG, cases=write_cases("cases.jsonl", CASES))
    result = cli("improve", "d.yaml", "--out", "new.yaml")
    assert (result.status, Path("new.yaml").exists()) == (0, False)
    assert RULE in fetch_best(cli, result.out).instructions
    assert cli("improve", "d.yaml", "--out", "new.yaml", "--json").json["out"] is None


def test_without_a_reliable_gain_the_original_is_exported(cli, provider):
    def respond(seen):
        if not seen.tools:
            return RULE
        helped = len(seen.turns) > 1 and "weather" in seen.text and " test " not in seen.text
        return Answer(calls=[("web_search", {"query": "q"})]) if helped else "I know."

    provider.respond(respond)
    write_definition("d.yaml", SEARCH, cases=write_cases("cases.jsonl", CASES))
    result = cli("improve", "d.yaml", "--out", "new.yaml", "--export", "anthropic")
    assert fetch_best(cli, result.err).examples
    assert result.json["messages"] == []


def test_examples_are_masked_before_they_are_scored_and_the_writer_sees_no_details(provider):
    def respond(seen):
        if not seen.tools:
            return "Ask ann@mail.example."
        searches = len(seen.turns) > 1 and "weather" in seen.text
        query = {"query": seen.text}
        return Answer(calls=[("web_search", query)]) if searches else "I know."

    provider.respond(respond)
    details = " for ann@mail.example, 4111 1111 1111 1111"
    cases = [case | {"input": case["input"] + details} for case in CASES]
    found = faircall.improve(faircall.load(SEARCH), cases)
    found.save("new.yaml")
    shown = [str(seen.turns[:-1] if seen.tools else seen.body) for seen in provider.requests]
    assert not re.search("ann@|4111 ", " ".join([*shown, Path("new.yaml").read_text()]))
    best = faircall.load("new.yaml")
    assert all(example.text.endswith("for [email], [card]") for example in best.examples)
    assert 0 < len(best.examples) == len(cases) - faircall.evaluate(best, cases).count


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"max_calls": 0}, "final test needs"),
        ({"concurrency": 20_000}, "concurrency"),
        ({"writer": "anthropic/claude-opus-5-6"}, "ANTHROPIC_API_KEY"),
        ({"writer": "openai/our-own", "max_cost": 5}, "no known price"),
    ],
)
def test_bad_options_are_refused_before_any_call(provider, monkeypatch, options, said):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")  # Only the provider's own address needs a key.
    with pytest.raises(faircall.InputError, match=said):
        Improver(faircall.load(FLAG), CASES, options)


def test_an_example_from_a_case_with_its_own_tools_is_not_scored_later(provider):
    def respond(seen):
        searches = seen.tools and len(seen.turns) > 1 and "weather" in seen.text
        return Answer(calls=[("web_search", {"query": "q"})]) if searches else "I know."

    provider.respond(respond)
    cases = [case | {"tools": [{"name": "web_search"}]} for case in CASES]
    best = faircall.improve(faircall.load(SEARCH), cases, max_calls=200).decision
    assert 0 < len(best.examples) == len(cases) - faircall.evaluate(best, cases).count


def test_the_mix_of_examples_is_searched_for(provider):
    def respond(seen):
        if is_writer(seen):
            return ""
        shown = [json.loads(text)["urgent"] for role, text in seen.turns if role == "assistant"]
        lean = 2 * sum(shown) - len(shown)
        return {"urgent": "weather" in seen.text if lean == 2 else not shown or lean > 2}

    provider.respond(respond)
    found = faircall.improve(faircall.load(FLAG), CASES)
    assert sum(1 if example.expected else -1 for example in found.decision.examples) == 2
    assert found.comparison.metrics["f1"].after == 1


def test_long_cases_make_a_smaller_set_of_examples(provider):
    provider.respond(lambda seen: "" if is_writer(seen) else {"urgent": False})
    cases = [case | {"input": case["input"].ljust(1400, "x")} for case in CASES]
    faircall.improve(faircall.load(FLAG), cases)
    shown = {len(seen.turns) // 2 for seen in provider.requests}
    assert max(shown) == 12_000 // 1400


def test_no_call_is_spent_after_the_last_race(provider):
    provider.respond(lambda seen: RULE if is_writer(seen) else {"urgent": False})
    found = faircall.improve(faircall.load(FLAG), CASES)
    assert found.search_calls == found.steps[-1].calls


def test_the_winner_is_fitted_on_more_cases_than_the_start(provider):
    def respond(seen):
        if is_writer(seen):
            return ""
        chance = 0.9 if len(seen.turns) > 1 and "weather" in seen.text else 0.1
        return with_chances("urgent", {"true": chance, "false": 1 - chance})

    provider.respond(respond)
    cases = cases_of(lambda n: n % 2 == 0, 600)
    assert faircall.improve(faircall.load(FLAG), cases, max_calls=1100).reliable
    asked = [seen for seen in provider.requests if not is_writer(seen)]
    taught = [len(seen.turns) > 1 for seen in asked if " train " in seen.text]
    assert taught.count(True) > taught.count(False)


@pytest.mark.parametrize("prompt_can_win", [False, True])
def test_a_classifier_that_beats_the_best_prompt_is_named(cli, provider, prompt_can_win):
    provider.respond(needs_the_rule() if prompt_can_win else guess)
    write_definition("d.yaml", FLAG)
    result = cli("improve", "d.yaml", "--cases", write_cases("c.jsonl", CASES), "--out", "new.yaml")
    command = re.search("f1 1.00 against 0.*Make it with: faircall (.*)", result.err)
    assert bool(command) != prompt_can_win
    if command:
        assert cli(*command[1].split()).status == 0
        learned = faircall.load(FLAG | {"model": "learned/d.learned.json"})
        assert learned.decide("weather now 5").labels == ("urgent",)


def guess(seen):
    return "Be careful." if is_writer(seen) else {"urgent": coin(seen.text) < 0.5}
