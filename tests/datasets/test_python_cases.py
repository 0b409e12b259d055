"""A Case made in Python is validated as its record is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall import Case, InputError
from faircall.datasets.cases import load_cases
from tests.samples import JUDGE, RULES, SEARCH, TOPIC

SCALE, CHOICE, FLAGS, TOOLS = DECISIONS = [faircall.load(d) for d in (JUDGE, TOPIC, RULES, SEARCH)]
WORDS = st.sampled_from(["bug", " Bug", "rude", "leak", "web_search", "ask", "none", "oops", "3"])
ANSWERS = WORDS | st.integers(0, 6) | st.booleans() | st.lists(WORDS, max_size=2).map(tuple)
FIELDS = {
    "id": st.sampled_from(["a", " b ", 7]),
    "expected": ANSWERS,
    "also_ok": st.lists(ANSWERS, max_size=1).map(tuple),
    "context": st.sampled_from(["user: Hi", "Hi", [{"role": "human", "content": "Hi"}]]),
    "tools": st.sampled_from([(), [{"name": "ask_me"}], [{}]]),
    "group": st.sampled_from(["g", 1.0]),
    "split": st.sampled_from(["dev", "Validation", "exam"]),
}
INPUTS = st.sampled_from([{"input": "a"}, {"input": 5, "team": "x"}, {"text": "a"}])


def loaded(decision, case):
    try:
        return list(load_cases(decision, [case]))
    except InputError as error:
        return str(error)


@given(INPUTS, st.fixed_dictionaries({}, optional=FIELDS))
def test_a_case_and_its_record_give_equal_cases_or_equal_errors(inputs, fields):
    for decision in DECISIONS:
        found = loaded(decision, Case(inputs=inputs, **fields))
        assert found == loaded(decision, inputs | fields)
        if isinstance(found, list):
            assert loaded(decision, found[0]) == found


@pytest.mark.parametrize(
    ("definition", "expected", "answer"),
    [(RULES, ("rude", "leak"), ["leak", "rude"]), (TOPIC, "bug", "bug")],
)
def test_a_right_answer_scores_as_right(definition, expected, answer):
    cases = [Case(inputs={"input": "a"}, expected=expected)]
    run = faircall.evaluate(faircall.load(definition).replace(model=lambda input: answer), cases)
    assert run.metrics["accuracy"].value == 1


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(inputs={"input": "b"}, expected="bgu"), '"expected" is "bgu", which is not a label'),
        (Case(inputs={"input": "b"}, split="exam"), '"split" is "exam"'),
        (Case(inputs={"body": "b"}, metadata={"input": "b"}), '"input" is missing'),
        (Case(inputs="b"), '"inputs" and "metadata" must be dicts'),
    ],
)
def test_a_fault_is_named_with_its_place(case, message):
    with pytest.raises(InputError, match=f"case 2: {message}"):
        load_cases(CHOICE, [Case(inputs={"input": "a"}), case])


def test_metadata_is_never_a_label_and_columns_map_only_records():
    case = Case(inputs={"input": "a"}, metadata={"output": "rude", "id": "x"})
    read, record = load_cases(FLAGS, [case, {"body": "b"}], {"input": "body"})
    assert (read.expected, read.id, read.metadata) == (None, case.fingerprint, case.metadata)
    assert record.text == "b"
