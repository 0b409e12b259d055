"""`faircall report`, Markdown, JUnit XML, and a run in a notebook."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from faircall.evaluation.comparison import compare
from faircall.report.exports import export, export_comparison
from faircall.report.html.diff import side_by_side
from faircall.store.store import Store
from tests.report_samples import AWKWARD, run_of, topic_run, trial
from tests.samples import JUDGE, RULES, SEARCH, TOPIC, write_cases, write_definition

TEXTS = st.text(st.sampled_from("ab `|\\<>&*_[]()!#@~$\n\r\x00\x1b\uffff\"'"), min_size=1)


def written(name, *runs):
    export(runs, name)
    return Path(name).read_text("utf-8")


def tables(markdown):
    """Each row of each table, as a Markdown parser reads it."""
    html = MarkdownIt().enable("table").render(markdown).replace("<br>", "<br/>")
    root = ElementTree.fromstring(f"<div>{html.replace(chr(0xFFFF), '')}</div>")
    return root, [["".join(cell.itertext()) for cell in row] for row in root.iter("tr")]


@pytest.fixture
def two_runs(cli, provider):
    write_cases("cases.jsonl", [{"input": t, "expected": "bug", "team": t} for t in "abc"])
    ids = []
    for label in ("other", "bug"):
        provider.always(json={"label": label})
        write_definition("topic.yaml", TOPIC, cases="cases.jsonl", instructions=f"Say {label}.")
        ids.append(cli("eval", "topic.yaml", "--json").json["run"])
    return ids


def test_report_writes_a_page_of_the_last_run_and_prints_its_name(cli, two_runs):
    result = cli("report")
    assert (result.status, result.out) == (0, f"report-{two_runs[1]}.html\n")
    assert f"run {two_runs[1]}" in Path(result.out.strip()).read_text("utf-8")


def test_report_as_json_writes_no_file(cli, two_runs):
    grid = cli("report", *two_runs, "--json", "--by", "team").json
    assert [run["percent_correct"] for run in grid] == [0, 100]
    assert list(grid[0]["slices"]["team"]) == ["a", "b", "c"]
    assert len(cli("report", *two_runs, "--compare", "--json").json["fixed"]) == 3
    assert not list(Path().glob("*.html"))


def test_the_report_of_an_improve_run_is_its_comparison(cli, two_runs):
    search = {"goal": "recall", "metric": "bug.recall", "calls": 7, "reliable": False, "steps": []}
    with Store() as store:
        header = store.find("last")[1]
        header.attachments["improve"] = search | {"before_run": two_runs[0]}
        store.save_header(header)
    assert cli("report", "last", "-o", "a.md", "-o", "a.html").status == 0
    text = Path("a.md").read_text("utf-8")
    assert "3 fixed, 0 broken" in text and "-Say other.\n+Say bug." in text
    assert ["bug.recall", "0.00", "1.00", "+1.00"] in [row[:4] for row in tables(text)[1]]
    assert "7 calls, and found no reliable gain" in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["zzz"], "No run in"),
        (["--compare"], "takes two runs"),
        (["-o", "a.html", "-o", "a.pdf"], "the extension chooses"),
        (["last~1", "last", "--compare", "-o", "a.xml"], "the extension chooses"),
        (["-o", "cases.jsonl"], "would be lost"),
        (["-o", "a.html", "--by", "colour"], 'No case has a field "colour"'),
    ],
)
def test_bad_usage_is_refused_and_writes_nothing(cli, two_runs, arguments, said):
    files = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    result = cli("report", *arguments)
    assert result.status == 2 and said in result.err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == files


def test_report_without_runs_says_how_to_make_one(cli):
    result = cli("report")
    assert result.status == 2 and "faircall eval" in result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("document", "answer"),
    [(JUDGE, 3), (TOPIC, ["bug"]), (RULES, ["rude"]), (SEARCH, ["web_search"])],
    ids=["scale", "choice", "flags", "tools"],
)
def test_runs_without_labels_or_without_verdicts_have_reports(document, answer):
    unlabelled = run_of(document, [trial("a", None, answer)])
    failed = run_of(document, [trial("a", answer, None)])
    unfinished = run_of(document, [], planned=4)
    for name in ("a.html", "a.md", "a.xml"):
        text = written(name, unlabelled, failed, unfinished)
        assert "No reply came." in text and "never reached 4 cases" in text
    export_comparison(compare(unlabelled, failed), "a.html")
    assert "No verdict in one run or both for 1 case" in Path("a.html").read_text("utf-8")


def test_a_cascade_s_report_gives_the_share_decided_locally():
    stages = ["learned", "learned", "learned", "model"]
    trials = [trial(f"t{n}", ["bug"], ["bug"], decided_by=by) for n, by in enumerate(stages)]
    run = run_of(TOPIC, trials)
    assert "Decided locally: 75.0%" in written("a.md", run)
    page = written("a.html", run)
    assert "Decided locally: 75.0%" in page
    assert page.count('"prompt":') == 1  # The classifier was sent none.


def test_markdown_gives_the_figures_the_requirements_and_the_mistakes():
    text = written("a.md", topic_run(require={"accuracy": ">= 0.5"}))
    _, rows = tables(text)
    assert "37 right, 3 wrong, 1 without a verdict" in text
    assert ["Accuracy", f"{37 / 40:.2f}"] in [row[:2] for row in rows]
    assert ["Missed", ">= 0.5", "accuracy is 0.925, but 1 case got no verdict"] in rows
    assert ["ticket 37", "bug", "billing", "ticket 37Because 37."] in rows


@given(TEXTS)
@example(AWKWARD)
def test_text_in_markdown_stays_in_its_cell_as_code(text):
    run = run_of(TOPIC, [trial(text, ["bug"], ["other"], "id", reason=text)], notes=[text])
    root, rows = tables(written("a.md", run))
    assert not {element.tag for element in root.iter()} & {"a", "img", "em", "h1", "script"}
    assert rows[-1][1] == "bug"
    if text.isprintable() and len(text) < 140:
        assert rows[-1][3] == " ".join(text.split()) * 2


def test_labels_and_field_names_are_code_in_every_markdown_table():
    label, field = "<em>a</em>", "<img src=x>"
    trials = [trial(str(n), [label], [label], metadata={field: "[a](b)"}) for n in range(3)]
    run = run_of(TOPIC | {"choice": [label, "b"]}, [*trials, trial("b", ["b"], [label])])
    export([run], "a.md", by=[field])
    export_comparison(compare(run, run, metric=f"{label}.recall"), "b.md")
    root, rows = tables(Path("a.md").read_text("utf-8") + "\n" + Path("b.md").read_text("utf-8"))
    assert not {element.tag for element in root.iter()} & {"a", "img", "em"}
    assert rows[0][-1] == f"Always {label}"
    assert {label, "[a](b)", f"{label}.recall"} <= {row[0] for row in rows}


def test_markdown_of_a_large_grid_fits_a_comment():
    run = run_of(TOPIC, [trial(f"{n} " + "x" * 200, ["bug"], ["other"]) for n in range(10)])
    text = written("a.md", *[run] * 40)
    assert 60_000 < len(text) < 65_536
    assert text.count("<details>") == text.count("</details>")
    assert "too long for a comment" in text


def test_junit_tells_failures_from_errors_and_counts_both():
    root = ElementTree.fromstring(written("a.xml", topic_run(require={"accuracy": ">= 0.5"})))
    requirements, cases = root
    assert [(test.get("name"), test[0].tag) for test in requirements] == [
        ("every case has a verdict", "error"),
        ("accuracy >= 0.5", "failure"),
    ]
    assert [cases.get(name) for name in ("tests", "failures", "errors")] == ["41", "3", "1"]
    assert cases.find("*/failure").get("message") == "Expected bug, got billing."
    for part in (root, requirements, cases):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(part.get(count)) == len(list(part.iter(tag)))


def test_junit_passes_a_met_requirement_and_skips_an_unlabelled_case():
    trials = [trial("a", ["bug"], ["bug"]), trial("b", None, ["bug"])]
    run = run_of(TOPIC | {"require": {"accuracy": ">= 1"}}, trials)
    tests = ElementTree.fromstring(written("a.xml", run)).iter("testcase")
    assert [[part.tag for part in test] for test in tests] == [[], [], [], ["skipped"]]


@given(TEXTS)
@example(AWKWARD)
def test_junit_is_well_formed_whatever_the_text(text):
    run = run_of(TOPIC, [trial(text, ["bug"], ["other"])], name=text)
    failure = ElementTree.fromstring(written("a.xml", run)).find("*/*/failure")
    assert failure.text == text or not text.isprintable()


@given(st.text("ab +-@"), st.text("ab +-@"))
def test_a_diff_s_sides_hold_the_whole_of_each_line(old, new):
    (row,) = side_by_side(f"--- before\n+++ after\n@@ -1 +1 @@\n-{old}\n+{new}")
    assert ["".join(text for text, _ in side) for side in (row.before, row.after)] == [old, new]


def test_a_notebook_shows_a_table_and_rows_are_flat():
    run = topic_run()
    run.header.name = "<b>&"
    root = ElementTree.fromstring(run._repr_html_())
    assert root.find("p/b").text == "<b>&"
    assert "1 without a verdict" in "".join(root.itertext())
    rows = [[cell.text for cell in row] for row in root.iter("tr")]
    assert ["Accuracy", f"{37 / 40:.2f}"] in [row[:2] for row in rows]
    *_, wrong, failed = run.rows()
    assert (wrong["expected"], wrong["actual"], wrong["outcome"]) == ("bug", "other", "wrong")
    assert failed["outcome"] == "error" and "actual" not in failed
