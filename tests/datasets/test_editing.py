import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faircall
from faircall.datasets.cases import load_cases
from faircall.datasets.editing import CaseEditor, FileChanged
from tests.samples import JUDGE, RULES, SEARCH, TOPIC

ONE_FLAG = RULES | {"flags": ["rude"]}


def opened(document, name, text, encoding="utf-8", **columns):
    Path(name).write_bytes(text.encode(encoding))
    return CaseEditor(load_cases(faircall.load(document), name, columns).files[0])


def read(document, name):
    return list(load_cases(faircall.load(document), name))


def text_of(name):
    return Path(name).read_bytes().decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"])
def test_a_spreadsheet_keeps_its_encoding_title_separator_and_line_ends(encoding):
    mark = "\ufeff" * encoding.startswith("utf-16")
    before = (
        'Q1 export\r\n\r\nInput;Expected;Who\r\n"caf\xe9;\r\n""x""";1;A\r\n\r\nd\xe9j\xe0;2;"B"'
    )
    editor = opened(JUDGE, "c.csv", mark + before, encoding)
    editor.label(0, 4)
    after = (
        "Q1 export\r\n\r\nInput;Expected;Who;labelled_by\r\n"
        '"caf\xe9;\r\n""x""";4;A;person\r\n\r\nd\xe9j\xe0;2;"B";'
    )
    assert Path("c.csv").read_bytes() == (mark + after).encode(encoding)
    editor.undo()
    assert Path("c.csv").read_bytes() == (mark + before).encode(encoding)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "c.jsonl",
            '{"n":1.50,"input":"\\u00e9","expected":1}\r\n\r\n{ "input" : "b" }',
            '{"n":1.50,"input":"\\u00e9","expected":5,"labelled_by":"person"}\r\n\r\n'
            '{ "input" : "b" }',
        ),
        (
            "c.json",
            '{"v": [1], "cases": [\n  {\n    "input": "}"\n  },\n  {"input": "b"}\n]}\n',
            '{"v": [1], "cases": [\n  {\n    "input": "}",\n    "expected": 5,\n'
            '    "labelled_by": "person"\n  },\n  {"input": "b"}\n]}\n',
        ),
        (
            "c.csv",
            'input, "expected"\n"a, b", 1\n',
            'input, "expected", "labelled_by"\n"a, b", 5, person\n',
        ),
        (
            "c.tsv",
            "input\na\ninput\nb\n",
            "input\texpected\tlabelled_by\na\t5\tperson\ninput\texpected\tlabelled_by\nb\t\t\n",
        ),
    ],
)
def test_only_the_changed_fields_are_rewritten(name, before, after):
    opened(JUDGE, name, before).label(0, 5)
    assert text_of(name) == after


@pytest.mark.parametrize(
    ("document", "before", "label", "after"),
    [
        (RULES, {"output": 'True | "1"'}, ("leak", "rude"), {"output": 'True | "1, 2"'}),
        (RULES, {"output": 'True | "1"'}, (), {"output": "False | None"}),
        (RULES, {"output": "[1]"}, ("leak",), {"output": [2]}),
        (
            RULES,
            {"expected_triggered": True, "expected_guardrails": {"rude": True, "leak": False}},
            (),
            {"expected_triggered": False, "expected_guardrails": {"rude": False, "leak": False}},
        ),
        (ONE_FLAG, {"expected_outcome": True}, (), {"expected_outcome": False}),
        (ONE_FLAG, {"expected": "No"}, ("rude",), {"expected": "Yes"}),
        (SEARCH, {"expected": True}, ("ask",), {"expected": "ask"}),
    ],
)
def test_a_label_is_written_in_the_style_of_its_file(document, before, label, after):
    opened(document, "c.jsonl", json.dumps({"question": "q"} | before) + "\n").label(0, label)
    assert json.loads(text_of("c.jsonl")) == {"question": "q", **after, "labelled_by": "person"}


@pytest.mark.parametrize(
    ("label", "also_ok", "cells"),
    [
        (("ask",), (), "FALSE,TRUE"),
        (("answer",), (), "FALSE,FALSE"),
        ((), (), "FALSE,"),
        (("web_search",), (("ask",),), "TRUE,TRUE"),
    ],
)
def test_both_label_columns_of_a_web_search_file_stay_in_step(label, also_ok, cells):
    header = "test_question,web_search_expected,follow_up_expected"
    opened(SEARCH, "c.csv", f"{header}\nq,TRUE,FALSE\n").label(0, label, also_ok)
    assert text_of("c.csv") == f"{header},labelled_by\nq,{cells},person\n"


def test_a_mapped_column_gets_the_label():
    opened(TOPIC, "c.csv", "input,gold\na,bug\n", expected="gold").label(0, ("other",))
    assert text_of("c.csv") == "input,gold,labelled_by\na,other,person\n"


@pytest.mark.parametrize(
    ("rows", "blank_means"), [("a,rude\nb,\n", ()), ("a,none\nb,\nc,rude\n", None)]
)
def test_an_empty_flags_cell_keeps_its_meaning(rows, blank_means):
    editor = opened(RULES, "c.csv", "input,expected\n" + rows)
    editor.label(0, ("leak",))
    assert [case.expected for case in read(RULES, "c.csv")[:2]] == [("leak",), blank_means]


def test_a_new_label_column_leaves_other_rows_unlabelled():
    opened(RULES, "c.csv", "input,labelled_by\na,\nb,person\nc,\n").label(0, ("rude",))
    assert [case.expected for case in read(RULES, "c.csv")] == [("rude",), None, None]


def test_a_note_is_no_formula_and_no_label():
    opened(TOPIC, "c.csv", "input,expected\na,bug\n").note(0, "=1+1")
    assert text_of("c.csv") == "input,expected,review_note\na,bug,'=1+1\n"


def test_a_change_made_meanwhile_is_never_overwritten():
    editor = opened(TOPIC, "c.csv", "input,expected\na,bug\n")
    Path("c.csv").write_text("input,expected\nb,bug\n")
    with pytest.raises(FileChanged):
        editor.label(0, ("other",))
    assert text_of("c.csv") == "input,expected\nb,bug\n"
    assert [path.name for path in Path().iterdir()] == ["c.csv"]
    assert editor.cases[0].expected == ("bug",)


def test_a_character_that_the_encoding_lacks_is_refused():
    before = "input,expected\ncaf\xe9 cr\xe8me,bug\n"
    with pytest.raises(faircall.InputError, match="save the file as UTF-8"):
        opened(TOPIC, "c.csv", before, "cp1252").note(0, "\u4e2d")
    assert Path("c.csv").read_bytes() == before.encode("cp1252")


ANSWERS = [
    (JUDGE | {"scale": {-2: "Bad.", 2: "Good."}}, [-2, 0, 1.5, 2], ["", "-1", "0", "2"]),
    (TOPIC | {"choice": ["a, b", "=c", "d"]}, [("a, b",), ("=c",), ("d",)], ["", "d", "a, b"]),
    (
        RULES,
        [(), ("rude",), ("leak", "rude")],
        ["", "", "?", "none", "rude", "[2]", 'True | "1"', '["leak"]', '{"rude": true}'],
    ),
    (ONE_FLAG, [(), ("rude",)], ["", "yes", "0"]),
    (SEARCH, [(), ("ask",), ("answer",), ("web_search",)], ["", "TRUE", "false", "ask"]),
]
TEXT = st.text('ab ,;"\n\t{}[]\\=', max_size=6)


@pytest.mark.parametrize("name", ["c.csv", "c.tsv", "c.jsonl", "c.json"])
@settings(max_examples=30)
@given(data=st.data())
def test_any_edits_read_back_leave_other_cases_alone_and_can_be_undone(name, data):
    document, answers, cells = data.draw(st.sampled_from(ANSWERS))
    column = "expected"
    if document is SEARCH:
        column = data.draw(st.sampled_from(["expected", "web_search_expected"]))
    row = st.tuples(TEXT.map("x{}".format), st.sampled_from([*cells, None]))
    rows = [
        [text] + [label] * (label is not None)
        for text, label in data.draw(st.lists(row, min_size=1, max_size=4))
    ]
    records = [dict(zip(["input", column], row, strict=False)) for row in rows]
    text = io.StringIO()
    if name == "c.json":
        json.dump(records, text, indent=data.draw(st.sampled_from([None, 2])))
    elif name == "c.jsonl":
        text.writelines(json.dumps(record) + "\n" for record in records)
    else:
        ending = data.draw(st.sampled_from(["\n", "\r\n"]))
        writer = csv.writer(text, delimiter=",\t"[name == "c.tsv"], lineterminator=ending)
        writer.writerows([["input", column], *rows])
    editor = opened(document, name, text.getvalue())

    def meaning(case):
        return [case.id, case.inputs, case.assigned_split, case.expected, set(case.also_ok)]

    wanted = [meaning(case) for case in editor.cases]
    for _ in range(data.draw(st.integers(1, 3))):
        index = data.draw(st.integers(0, len(rows) - 1))
        if data.draw(st.booleans()):
            chosen = st.lists(st.sampled_from(answers), min_size=1, max_size=3, unique=True)
            first, *rest = data.draw(chosen)
            editor.label(index, first, tuple(rest))
            wanted[index][3:] = first, set(rest)
        else:
            editor.note(index, note := f"={data.draw(TEXT)}.")
            assert read(document, name)[index].metadata["review_note"] == note
        assert [meaning(case) for case in read(document, name)] == wanted
        assert [meaning(case) for case in editor.cases] == wanted
    while editor.undoable:
        editor.undo()
    assert text_of(name) == text.getvalue()
