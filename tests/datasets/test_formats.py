"""The same cases in every format, encoding and container give the same result."""

import gzip
import io
import sys
from datetime import datetime
from pathlib import Path

import numpy
import openpyxl
import pandas
import polars
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import faircall
from faircall.datasets.cases import load_cases
from faircall.files.reading import open_text
from tests.samples import JUDGE, RULES, TOPIC, write_definition

SCALE, CHOICE, FLAGS = map(faircall.load, (JUDGE, TOPIC, RULES))
TABLE = "id,input,expected,group\n1,Café,rude,x\n2,b,,\n3,c,leak,y\n"
WANTED = [("1", "Café", ("rude",), "x"), ("2", "b", (), None), ("3", "c", ("leak",), "y")]


def read(cases, decision=FLAGS):
    return [(c.id, c.text, c.expected, c.group) for c in load_cases(decision, cases)]


def frame():
    return pandas.read_csv(io.StringIO(TABLE))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save("c.xlsx")
    return "c.xlsx"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("c.xlsx", pandas.DataFrame.to_excel),
        ("c.parquet", pandas.DataFrame.to_parquet),
        ("c.csv.gz", pandas.DataFrame.to_csv),
        ("c.tsv.gz", lambda table, name: table.to_csv(name, sep="\t", encoding="utf-16")),
        ("export", pandas.DataFrame.to_parquet),
        ("export", pandas.DataFrame.to_csv),
    ],
)
def test_a_file_reads_the_same_in_any_format(name, save):
    save(frame(), name)
    assert read(name) == WANTED


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.set_index("id"),
        lambda table: table.convert_dtypes(),
        lambda table: table.to_dict("records"),
        lambda table: [dict(row) for _, row in table.convert_dtypes().iterrows()],
        polars.from_pandas,
        lambda table: polars.from_pandas(table).lazy(),
        lambda table: polars.from_pandas(table).to_arrow(),
    ],
)
def test_a_frame_and_its_records_read_as_its_file(convert):
    assert read(convert(frame())) == WANTED


def test_arrays_and_numpy_scalars_are_plain_values():
    turns = numpy.array([{"role": "user", "content": "Hi"}])
    record = {"input": numpy.int64(5), "expected": numpy.array(["rude", "leak"]), "context": turns}
    record |= {"time": numpy.datetime64("2026-12-31T09:00", "ns"), "due": pandas.NaT}
    first, second = load_cases(FLAGS, [record, {"input": "b", "expected": numpy.nan}])
    assert (first.text, first.expected, first.context[0].content) == ("5", ("leak", "rude"), "Hi")
    assert first.metadata == {"time": "2026-12-31T09:00:00", "due": ""}
    assert read([{"input": numpy.str_("é")}])[0][1] == "é"
    assert second.expected is None  # A column of lists says "no flags" with an empty list.


def test_a_sheet_is_found_below_its_title_and_its_cells_are_read_as_shown():
    header = [None, "ID", "Input", "Expected", "Date"]
    rows = [["Our cases"], [], header, [None, 1, 2026, 4, datetime(2026, 12, 31, 9)], []]
    name = workbook(Notes=[["Read me"]], Cases=[*rows, [None, 2, "b", 3.5]], hidden=rows)
    first, second = load_cases(SCALE, name)
    assert (first.id, first.text, first.expected, second.expected) == ("1", "2026", 4, 3.5)
    assert first.metadata == {"Date": "2026-12-31T09:00:00"}
    with pytest.raises(faircall.InputError, match='sheet Cases, row 6: "Expected" is "9"'):
        read(workbook(Cases=[*rows, [None, 2, "b", 9]]), SCALE)
    with pytest.raises(faircall.InputError, match=r'sheets "Old" and "New"\. Hide all but one'):
        read(workbook(Old=rows, New=rows), SCALE)


def test_parquet_names_its_extra(monkeypatch):
    frame().to_parquet("c.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(faircall.InputError, match='"parquet" extra'):
        read("c.parquet")


@pytest.mark.parametrize(
    "content",
    [b"input,expected\na,bug\n", gzip.compress(b'{"input": "a", "expected": "bug"}\n')],
    ids=["csv", "gzipped json"],
)
def test_cases_can_be_piped_in(provider, monkeypatch, content):
    provider.always(json={"reason": "", "label": "bug"})
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert [case[1:3] for case in read("-", CHOICE)] == [("a", ("bug",))]
    assert faircall.evaluate(write_definition("t", TOPIC), "-").metrics["accuracy"].value == 1


@pytest.mark.parametrize("english", [0, 300])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Приложение закрывается при входе."),
        ("gbk", "我的发票在哪里？"),  # noqa: RUF001
        ("shift_jis", "二重に請求されました。"),
        ("mac_roman", "Die Gebühr wurde zweimal abgebucht."),
        ("cp1250", "Zostałem obciążony dwukrotnie."),
        ("cp1252", "It costs €5"),
        ("cp1252", "El niño"),
        ("cp1252", "Hôtel à Zürich"),
        ("utf-16", "Größe"),
        ("utf-32", "Größe"),
    ],
)
def test_text_is_decoded_however_little_of_it_shows_the_encoding(encoding, text, english):
    rows = "".join(f"Where is invoice {n}?,billing\n" for n in range(english))
    Path("c.csv").write_bytes(f"input,expected\n{rows}{text},bug\n".encode(encoding))
    assert read("c.csv", CHOICE)[-1][1] == text


@pytest.mark.parametrize(
    ("encoding", "warnings"), [("cp1252", 1), ("mac_roman", 1), ("utf-8", 0), ("utf-16", 0)]
)
def test_a_guessed_encoding_is_reported_once_with_a_word_as_it_was_read(caplog, encoding, warnings):
    Path("c.csv").write_bytes("input\nIs the café open now?\n".encode(encoding))
    word = read("c.csv")[0][1].split()[2]
    assert [word in message for message in caplog.messages] == [True] * warnings


def test_a_file_of_two_encodings_is_refused():
    rows = "input\n" + "".join(f"Where is the invoice for café {n}?\n" for n in range(20))
    Path("c.csv").write_bytes(rows.encode() + "café\n".encode("cp1252"))
    with pytest.raises(faircall.InputError, match=r"mixes encodings.*Save it as UTF-8"):
        read("c.csv")


@example('%PDF-é <meta charset="cp1251"> \x00', "utf-8")
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff\x00")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_utf8_and_text_with_a_byte_order_mark_are_always_read_rightly(text, encoding):
    Path("c.txt").write_bytes(text.encode(encoding))
    with open_text(Path("c.txt"), 2**20, newline="") as file:
        assert file.read() == text
