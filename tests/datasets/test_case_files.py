"""Case files as people, spreadsheets and other tools save them."""

import csv
import gzip
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import faircall
from faircall.datasets.cases import load_cases
from faircall.files.tables import LONGEST_FIELD, write_table
from tests.samples import JUDGE, RULES, SEARCH, TOPIC

SCALE, CHOICE, FLAGS, TOOLS = map(faircall.load, (JUDGE, TOPIC, RULES, SEARCH))
CLEAN = 'input,expected\n"Café, £5",3.5\n"Say ""no""\ntwice",1\n'
WANTED = [("Café, £5", 3.5), ('Say "no"\ntwice', 1)]
RECORDS = [{"input": text, "expected": label} for text, label in WANTED]


def cases(content, decision=SCALE, name="c.csv", columns=None):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(load_cases(decision, name, columns))


def read(*arguments, **options):
    return [(case.text, case.expected) for case in cases(*arguments, **options)]


SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": 'sep=;\ninput;expected\nCafé, £5;3,5\n"Say ""no""\ntwice";1\n',
    "tabs": 'input\texpected\nCafé, £5\t3.50\n"Say ""no""\ntwice"\t1.0',
    "spaces": '"expected", "input"\n3.5, "Café, £5"\n1, "Say ""no""\ntwice"\n',
    "header case": CLEAN.replace("input,expected", " Input ,EXPECTED,,"),
    "title": f"Our cases,\n\n{CLEAN}",
    "title like a column": f"Text\n{CLEAN}",
    "empty rows": CLEAN.replace("3.5\n", "3.5\n\n,\n") + " , \n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "wide digits": CLEAN.replace("3.5", "\uff13\uff0e\uff15"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way):
    assert read(SAVED[way]) == WANTED


@pytest.mark.parametrize("name", ["c.json", "c.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps({"cases": RECORDS}, indent=2),
        "\r\n\r\n".join(map(json.dumps, RECORDS)),
        "\n".join(["```jsonl", *map(json.dumps, RECORDS), "```"]),
    ],
)
def test_json_is_recognised_by_content(name, text):
    assert read(text.encode("utf-8-sig"), name=name) == WANTED


def test_what_pandas_writes_is_read():
    [case] = cases('{"id": 7.0, "input": "a", "expected": NaN, "group": NaN}', name="c.jsonl")
    assert (case.id, case.expected, case.group) == ("7", None, None)
    [case] = cases(
        "input,expected,context\na,['rude'],\"[{'role': 'user', 'content': 'Hi'}]\"", FLAGS
    )
    assert (case.expected, case.context[0].content) == (("rude",), "Hi")
    assert (
        next(iter(load_cases(SCALE, [{"input": "a", "expected": float("nan"), 0: 1}]))).expected
        is None
    )


@pytest.mark.parametrize(
    ("decision", "cells", "expected"),
    [
        (TOOLS, ["TRUE", "yes", "1", "WAHR", " Web_Search "], ("web_search",)),
        (TOOLS, ["FALSE", "no", "0", "none", "[]"], ()),
        (TOOLS, ["", "null"], None),
        (
            FLAGS,
            ["rude; leak", "Leak,rude,", '["rude", "leak"]', 'True | "2, 1"', "[1,2]"],
            ("leak", "rude"),
        ),
        (CHOICE, ["BUG", " bug"], ("bug",)),
        (CHOICE.replace(choice=[1, 2]), ["2", "2.0"], ("2",)),
    ],
)
def test_labels_have_many_spellings(decision, cells, expected):
    found = load_cases(decision, [{"input": cell, "expected": cell} for cell in cells])
    assert [case.expected for case in found] == [expected] * len(cells)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,rude\nb,\nc\n", [("rude",), (), ()]),
        ("a,rude\nb,\nc,none\n", [("rude",), None, ()]),
        ("a,\nb,\n", [None, None]),
    ],
)
def test_an_empty_cell_means_no_flags_unless_the_column_says_otherwise(rows, expected):
    assert [label for _, label in read(f"input,expected\n{rows}", FLAGS)] == expected


def test_the_guardrail_evaluations_files_are_read():
    rules = '"expected_guardrails": {"rude": true, "leak": false}'
    line = '{"message": "a", "expected_triggered": %s, ' + rules + "}"
    assert read(line % "true", FLAGS, "c.jsonl") == [("a", ("rude",))]
    with pytest.raises(faircall.InputError, match="contradicts"):
        read(line % "false", FLAGS, "c.jsonl")
    one = FLAGS.replace(flags=["jailbreak"])
    assert read('{"question": "a", "expected_outcome": true}', one, "c.jsonl") == [
        ("a", ("jailbreak",))
    ]


def test_the_web_search_tools_log_keeps_its_earlier_turns():
    events = [{"event_type": "SYSTEM_PROMPT"}, {"event_type": "USER_MESSAGE", "message_text": "Hi"}]
    log = [{"chat_id": "c", "triggering_user_message": "News?", "prior_messages": events}]
    [case] = cases(json.dumps(log), TOOLS, "c.json")
    assert (case.text, case.expected) == ("News?", None)
    assert [(turn.role, turn.content) for turn in case.context] == [("system", ""), ("user", "Hi")]


def test_columns_map_other_names_and_the_rest_is_metadata():
    [case] = cases("Body,Stars,input\na,2,b\n", columns={"input": "body", "expected": "stars"})
    assert (case.text, case.expected, case.metadata) == ("a", 2, {"input": "b"})
    with pytest.raises(faircall.InputError, match='"rating", which no case has'):
        read("input,stars\na,2\n", columns={"expected": "rating"})


def test_a_repeated_case_gets_its_own_id_and_the_same_split():
    first, second = cases("input\na\na\n")
    assert first.id != second.id and first.assigned_split == second.assigned_split


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", 'input,expected\na,1\n"b "c" d",2\n', "line 3: broken quoting"),
        ("c.csv", 'input,expected\n"a,1\nb,2\n', "starts on line 2"),
        ("c.csv", "input,expected\na,1,2\n", "line 2: 3 cells under 2"),
        ("c.csv", 'input,expected\n"a\nb",1\nc,9\n', 'line 4: "expected" is "9"'),
        ("c.csv", "id,input\n1,a\n1,b\n", "line 3: another case"),
        ("c.csv", "input,Input\na,b\n", "two columns"),
        ("c.csv", "body,kind\nWhy?,question\nHi,greeting\n", 'no header row has "input"'),
        ("c.csv", "", "empty"),
        ("c.csv", "id,input\n1,a\n2", 'line 3: "input" is missing'),
        ("c.jsonl", '{"input": null}', 'line 1: "input" is null'),
        (
            "c.csv",
            'input,context\na,"[{""role"": ""user"", ""content"": ""\\ud83d""}]"',
            "surrogate",
        ),
        ("c.xlsx", "PK\x03\x04", "cannot be read as a workbook"),
        ("c.parquet", "PAR1", "not a whole Parquet file"),
        ("c.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "unfinished gzip"),
        ("c.csv", bytes(range(256)) * 4, "Save it as UTF-8"),
        ("c.jsonl", '{"input": "a"}\n{"input": }\n', "line 2: not valid JSON"),
        (
            "c.jsonl",
            '{"input": "a", "context": [{"role": "user", "message": "b"}]}',
            'no "content"',
        ),
        ("c.json", "[1]", "case 1: a case must be an object"),
    ],
)
def test_a_fault_is_named_with_its_place(name, content, message):
    with pytest.raises(faircall.InputError, match=message):
        read(content, name=name)


def test_input_past_a_limit_is_refused():
    long = "x" * (LONGEST_FIELD + 1)
    for name, content in {
        "c.csv": f"input\n{long}",
        "c.jsonl": json.dumps({"input": long}),
    }.items():
        with pytest.raises(faircall.InputError, match="over the limit"):
            read(content, name=name)
    with pytest.raises(faircall.InputError, match="nested too deeply"):
        read("[" * 100_000, name="c.json")


TEXTS = st.text(st.sampled_from("'\"=+-@\t\r\n,; a1é") | st.characters(codec="utf-8"), max_size=8)


@example(["\x19ł"])
@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_our_tables_read_back_unchanged_and_hold_no_formula(texts):
    with Path("c.csv").open("w", encoding="utf-8", newline="") as file:
        write_table(file, ["input", "expected"], [{"input": text, "expected": 1} for text in texts])
    assert [case.text for case in load_cases(SCALE, "c.csv")] == texts
    with Path("c.csv").open(encoding="utf-8", newline="") as file:
        for text, _ in csv.reader(file):
            assert not text.lstrip().startswith(tuple("=+-@")) or float(text) is not None


FIELDS = (
    "id input expected also_ok context tools group split role content name tool_calls parameters"
)
WORDS = st.sampled_from(["user", "assistant", "rude", "ask", "web_search", "[1]", "{'a'", "\ud83d"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | WORDS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(FIELDS.split()[:8]), VALUES, max_size=2))
def test_any_record_is_a_case_or_an_input_error(record):
    for decision in (SCALE, CHOICE, FLAGS, TOOLS):
        with suppress(faircall.InputError):
            [case] = cases(json.dumps({"input": "a"} | record), decision, "c.jsonl")
            assert case.id and decision.request_body(case)["messages"]


@given(
    st.sampled_from([b"", b"input,expected\n", b"input;context\r", b'{"input":']),
    st.binary() | TEXTS.map(str.encode),
)
def test_any_bytes_are_cases_or_an_input_error(start, rest):
    for name in ("c.csv", "c.json"):
        with suppress(faircall.InputError):
            assert all(case.id for case in cases(start + rest, FLAGS, name))
