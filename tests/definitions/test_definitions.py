"""Definition files, and the starters."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall.datasets.audit import audit
from faircall.datasets.cases import load_cases
from faircall.definitions.document import Document
from faircall.pipeline.prompts import prompt_text
from tests.samples import JUDGE, MODEL, RULES, SEARCH, TOPIC

CLEAN = "instructions: |\n  Rate the café.\n  Be fair.\nscale:\n  1: Bad.\n  3: Good.\n"
STARTERS = dict.fromkeys(("web-search", "jailbreak", "answer-guardrails"), 400)
STARTERS |= dict.fromkeys(("sentiment", "helpfulness", "question-routing-guardrails"), 60)


def loaded(text, encoding="utf-8"):
    Path("d.yaml").write_bytes(text.encode(encoding))
    return faircall.load("d.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_is_the_same_definition(encoding):
    assert loaded(CLEAN.replace("\n", "\r\n"), encoding).hash == loaded(CLEAN).hash


def test_the_defaults():
    judge = loaded(CLEAN)
    assert (judge.model.name, judge.inputs, judge.reason) == ("local", ("input",), True)
    assert judge.labels == {"1": "Bad.", "2": "", "3": "Good."}


def test_values_are_read_as_people_mean_them():
    judge = loaded(CLEAN + 'reason: no\ninputs: review\nmodel: {name: openai/m, timeout: "5"}')
    assert (judge.reason, judge.inputs, judge.model.timeout) == (False, ("review",), 5)
    assert list(loaded("choice: {yes: a, on: b, 1: c, no: d}").labels) == ["yes", "on", "1", "no"]


def test_paths_are_relative_to_the_file():
    Path("sub").mkdir()
    Path("sub/p.md").write_text("Keep {braces}.")
    Path("sub/c.csv").write_text("body\nhello\n")
    Path("sub/d.yaml").write_text(
        "instructions: {file: p.md}\nflags: [a]\ncases: {file: c.csv, columns: {input: body}}"
    )
    decision = faircall.load("sub/d.yaml")
    assert decision.instructions == "Keep {braces}."
    assert [case.text for case in load_cases(decision)] == ["hello"]


def test_replace_makes_a_copy_with_another_hash():
    judge = faircall.load(JUDGE)
    other = judge.replace(instructions="Other.")
    assert (judge.instructions, other.instructions) == ("Rate the review.", "Other.")
    assert other.hash != judge.hash == other.replace(instructions=judge.instructions).hash


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "instruction: x", 'Did you mean "instructions"'),
        (CLEAN + "model: {name: local, temprature: 1}", 'Did you mean "temperature"'),
        (CLEAN + "choice: [a, b]", "exactly one of"),
        (CLEAN + "  3: Again.", "line 7: not valid YAML .found duplicate key"),
        (CLEAN + "\treason: true", "line 7"),
        (CLEAN + "reason:\u00a0true\ninputs: [a]", "Line 7 has a no-break space"),
        (CLEAN + "model: gpt-6-luna", "openai/NAME"),
        (CLEAN + "require: {kappa: good}", "Write a comparison"),
        (CLEAN + "words: [a, b, c, c]", "one different word"),
        (CLEAN + "template: Rate it.", "has no {input}"),
        (CLEAN + "examples: [{input: a}]", "example 1"),
        (CLEAN + "follow_up: true", "with tools"),
        (CLEAN + 'description: "\\ud83d"', "surrogate"),
        ("scale: {1: a, 1.5: b}", "whole numbers"),
        ("scale: {1: a, 999999: b}", "10,001 points"),
        ("flags: {a: {pattern: (}}", "regular expression"),
        ("flags: [a]\nguard: {block: [b]}", "no label"),
        ("flags: [a]\ninstructions: {file: gone.md}", "gone.md cannot be read"),
        ("tools: {ask: x}", "Rename that tool"),
        ("", "a mapping of keys"),
    ],
)
def test_a_fault_names_the_file_and_the_remedy(text, message):
    with pytest.raises(faircall.InputError, match=rf"d\.yaml.*{message}"):
        loaded(text)


def test_a_file_past_a_limit_is_refused():
    laughs = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))
    for text in (
        "#" * (2**20 + 1),
        "a: " + "[" * 60 + "]" * 60,
        f"a0: &a0 x\n{laughs}",
        "a: &a [*a]",
    ):
        with pytest.raises(faircall.InputError, match="limit"):
            loaded(text)


KEYS = st.sampled_from(["1", "2", "name", "file", "input", "expected", "pattern", "format", "rude"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a{}1 ", max_size=3) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(Document.__struct_fields__), VALUES)
def test_any_value_gives_a_prompt_or_an_input_error(key, value):
    for document in (JUDGE, TOPIC, RULES, SEARCH):
        with suppress(faircall.InputError):
            assert "--- user ---" in prompt_text(faircall.load(document | {key: value}))


@pytest.mark.parametrize(("name", "fewest"), STARTERS.items())
def test_a_starter_has_enough_sound_cases_and_runs_on_both_vendors(provider, name, fewest):
    starter = faircall.load(name)
    cases = list(load_cases(starter))
    found = audit(starter, cases)
    assert found.labelled == len({case.fingerprint for case in cases}) >= fewest
    assert found.warnings == [] and "model" in starter.document
    assert "model-labelled" in starter.path.read_text()
    for model in (MODEL, "anthropic/claude-sonnet-5-6"):
        assert faircall.evaluate(starter.replace(model=model), cases[:1]).error_count == 0


def test_the_search_starter_has_conversations_questions_and_paraphrases():
    cases = list(load_cases(faircall.load("web-search")))
    assert sum(bool(case.context) for case in cases) >= len(cases) / 3
    assert any(case.expected == ("ask",) for case in cases)
    assert len({case.cluster for case in cases}) < len(cases)
    assert len(faircall.load("answer-guardrails").labels) == 7
