"""Fields under other names, nested or structured; several files; mappings that match nothing."""

import json
from pathlib import Path

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall.core.messages import Message
from faircall.datasets.cases import load_cases
from faircall.definitions.references import files_of
from faircall.review.session import Session
from tests.samples import JUDGE, SEARCH, TOPIC, write_cases, write_definition

SCALE, CHOICE, TOOLS = map(faircall.load, (JUDGE, TOPIC, SEARCH))
CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": [{"type": "text", "text": "Привет"}]},
]
NESTED = [
    {"data": {"text": "a"}, "annotations": [{"label": "bug"}]},
    {"data": {"text": "b"}, "annotations": []},
]
PATHS = {"input": "data.text", "expected": "annotations.0.label"}
PICTURE = "data:image/png;base64,iVBORw0KGgo="


def saved(records, name):
    if name.endswith(".jsonl"):
        write_cases(name, records)
    else:
        table = pandas.DataFrame(records)
        table.to_parquet(name) if name.endswith(".parquet") else table.to_csv(name, index=False)
    return name


@pytest.fixture
def topic(provider):
    provider.always(json={"reason": "", "label": "bug"})
    Path("a.csv").write_text("id,input,expected,team,history\n1,a,bug,mobile,user: Hi\n")
    Path("b.csv").write_text("id,input,expected\n1,b,billing\n")
    return str(write_definition("topic", TOPIC))


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("--column", "context=histroy", 'Did you mean "history"?'),
        ("--column", "group=taem", 'Did you mean "team"?'),
        ("--column", "input=inptu", 'Did you mean "input"?'),
        ("--column", "id=team.name", "which no case has"),
        ("--where", "taem=mobile", 'Did you mean "team"?'),
        ("--where", "taem!=mobile", 'Did you mean "team"?'),
        ("--where", "team=moblie", 'no case matches. Did you mean "mobile"?'),
    ],
)
def test_a_mapping_or_filter_that_matches_nothing_is_an_error(
    cli, provider, topic, option, value, said
):
    result = cli("eval", topic, "--cases", "a.csv", option, value)
    assert (result.status, provider.requests) == (2, [])
    assert said in " ".join(result.err.split())


@pytest.mark.parametrize("name", ["c.jsonl", "c.csv", "c.parquet"])
def test_columns_reach_into_nested_values(name):
    found = load_cases(CHOICE, saved(NESTED, name), PATHS)
    assert [(case.text, case.expected) for case in found] == [("a", ("bug",)), ("b", None)]
    with pytest.raises(faircall.InputError, match=r'Did you mean "annotations\.0\.label"'):
        list(load_cases(CHOICE, name, PATHS | {"expected": "annotations.0.lable"}))


def test_a_path_can_start_at_a_field_with_one_of_our_names():
    [case] = load_cases(CHOICE, [{"context": {"q": "a"}}], {"input": "context.q"})
    assert (case.text, case.context) == ("a", ())


@pytest.mark.parametrize("column", ["input", "messages"])
@pytest.mark.parametrize("name", ["c.jsonl", "c.csv"])
def test_an_input_of_chat_messages_is_read_as_turns(name, column):
    [case] = load_cases(TOOLS, saved([{column: CHAT}], name))
    assert case.text == "Привет"
    assert case.context == (Message("user", "Hi"), Message("assistant", "Hello"))


def test_an_assistants_turn_is_never_taken_for_the_users_words():
    [case] = load_cases(SCALE, [{"input": CHAT[:2]}])
    assert case.text == "user: Hi\nassistant: Hello"
    with pytest.raises(faircall.InputError, match="does not end with the user's turn"):
        load_cases(TOOLS, [{"input": CHAT[:2]}])


def test_a_text_that_looks_like_messages_stays_text():
    text = json.dumps(CHAT)
    [case] = load_cases(TOOLS, saved([{"input": text}], "c.jsonl"))
    assert case.text == TOOLS.case(text).text == text


@pytest.mark.parametrize(
    "value",
    [
        PICTURE,
        b"\x89PNG",
        {"bytes": b"\x89PNG", "path": "a.png"},
        {"question": "What is this?", "photo": PICTURE},
        [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "a.png"}}],
        [{"type": "image", "source": {"type": "base64", "data": "iVBO"}}],
        [{"inline_data": {"mime_type": "audio/wav", "data": "UklG"}}],
        [{"role": "user", "content": [{"type": "input_image", "image_url": PICTURE}]}],
        [{"role": "user", "content": "Look", "images": ["iVBO"]}],
    ],
)
def test_what_is_not_text_is_refused(value):
    with pytest.raises(faircall.InputError, match=r'case 1: "input" .*text'):
        load_cases(SCALE, [{"input": value}])


def test_structures_reach_the_model_unescaped():
    record = {"input": {"type": "file", "name": "счёт"}}
    [case] = load_cases(SCALE, [record | {"context": [{"role": "tool", "content": {"a": "天气"}}]}])
    sent = SCALE.request_body(case)["messages"][-1]["content"]
    assert '"name": "счёт"' in sent and '{"a": "天气"}' in sent


def test_retrieved_passages_can_be_an_input():
    record = {"question": "Where?", "context": ["In Köln.", "By the river."], "expected": 5}
    got = []
    rag = SCALE.replace(inputs=["question", "context"])
    judge = rag.replace(model=lambda question, context: got.append(context) or 5)
    assert faircall.evaluate(judge, [record]).metrics["mae"].value == 0
    assert judge.decide(question="Where?", context="Here.").score == 5
    assert got == ['["In Köln.", "By the river."]', "Here."]
    with pytest.raises(faircall.InputError, match='add "context" to `inputs`'):
        load_cases(SCALE, [record])


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([{"name": "web_search"}], ("web_search",)),
        ([{"type": "function", "function": {"name": "web_search"}}], ("web_search",)),
        (["web_search"], ("web_search",)),
        ([], ()),
    ],
)
def test_expected_tools_are_labels(tools, expected):
    [case] = load_cases(TOOLS, [{"input": "a", "expected_tools": tools}])
    assert case.expected == expected


@given(st.lists(st.sampled_from(["1", "1-2", "1-3", "1-2-2", "2"]), min_size=1))
def test_ids_are_distinct_and_the_first_of_each_keeps_its_own(ids):
    found = [case.id for case in load_cases(SCALE, [{"id": n, "input": n} for n in ids])]
    assert len(set(found)) == len(ids)
    assert all(found[ids.index(name)] == name for name in ids)


def test_every_file_is_read_and_the_run_remembers_them(cli, topic):
    assert cli("eval", topic, "--cases", "a.csv", "--cases", "b.csv").status == 0
    trials = faircall.load_run("last").trials
    assert [(t.case.id, t.case.text) for t in trials] == [("1", "a"), ("1-2", "b")]
    Path("b.csv").write_text("id,input,expected\n1,b,bug\n")
    assert cli("rescore", "last").status == 0
    assert faircall.load_run("last").metrics["accuracy"].value == 1
    both = ("--cases", "a.csv", "--cases", "b.csv")
    assert cli("eval", topic, *both, "--out", "b.csv").status == 2
    assert len(cli("decide", topic, *both).out.splitlines()) == 2


def test_a_definition_can_list_files_each_with_its_own_columns(topic):
    listed = ["a.csv", {"file": saved(NESTED, "c.jsonl"), "columns": PATHS}]
    decision = faircall.load(write_definition("listed", TOPIC, cases=listed))
    assert [case.text for case in load_cases(decision)] == ["a", "a", "b"]
    assert [case.text for case in load_cases(decision, ["c.jsonl", "b.csv"])] == ["a", "b", "b"]
    for named in (None, "c.jsonl"):
        cases = [*load_cases(decision.replace(cases=listed[1:]), named, {"group": "data.text"})]
        assert [(case.text, case.group) for case in cases] == [("a", "a"), ("b", "b")]
    assert {"a.csv", "c.jsonl"} <= {file.name for file in files_of(decision)}


def test_review_writes_each_label_to_its_own_file(topic):
    before = Path("a.csv").read_text(), Path("b.csv").read_text()
    session = Session(CHOICE, [Path("a.csv"), Path("b.csv")])
    session.label("1-2", session.view(0, "1-2")["case"]["version"], "other")
    assert Path("a.csv").read_text() == before[0]
    assert [case.expected for case in load_cases(CHOICE, "b.csv")] == [("other",)]
    assert (session.undo(), Path("b.csv").read_text()) == ("1-2", before[1])


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("c.parquet", {"input": "data.text"}),
        ("c.csv.gz", {"input": "data.text"}),
        ("c.jsonl", PATHS),
    ],
)
def test_review_refuses_what_it_could_not_write(name, columns):
    with pytest.raises(faircall.InputError, match="abels cannot be written"):
        Session(CHOICE, Path(saved(NESTED, name)), columns)


def test_review_keeps_a_files_encoding():
    text = "input,expected,labelled_by\n" + "Приложение закрывается при входе.,{},{}\n"
    Path("c.csv").write_bytes(text.format("other", "").encode("cp1251"))
    session = Session(CHOICE, Path("c.csv"))
    session.label(session.queue[0], session.view(0)["case"]["version"], "bug")
    assert Path("c.csv").read_bytes() == text.format("bug", "person").encode("cp1251")


def test_a_range_passes_over_missing_values_and_names_a_dirty_one():
    cases = [{"id": n, "input": n, "stars": n} for n in ("4", "n/a", "NaN", "about 4")]
    decision = SCALE.replace(model=lambda input: 3)
    run = faircall.evaluate(decision, cases[:3], where="stars>=3")
    assert [trial.case.id for trial in run.trials] == ["4"]
    with pytest.raises(faircall.InputError, match='stars>=3, case about 4: "about 4"'):
        faircall.evaluate(decision, cases, where="stars>=3")
