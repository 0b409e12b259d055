"""No command writes over a file that it reads, or that the user made."""

import json
from pathlib import Path

import pytest

import faircall
from faircall.definitions.starters import starter_names
from faircall.files.writing import replacing
from faircall.report.exports import export
from tests.samples import MODEL, SEARCH, TOPIC, write_cases, write_definition

FOLLOW_UP = {"inputs": ["input", "reply"], "choice": ["ask", "answer"]}
CASES = [{"input": f"text {n}", "expected": n % 2 == 0} for n in range(60)]


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def project(provider, cli):
    Path("prompt.md").write_text("Be helpful.")
    Path("check.md").write_text("Is it a question?")
    Path("cases.json").write_text(json.dumps(CASES))
    write_cases("few.jsonl", CASES[:2])
    write_definition("check.yaml", FOLLOW_UP, instructions={"file": "check.md"})
    parts = {"instructions": {"file": "prompt.md"}, "follow_up": "check", "cases": "cases.json"}
    write_definition("d.json", SEARCH | parts)
    for _ in range(2):
        assert cli("eval", "d.json", "--cases", "few.jsonl", "--out", "base.jsonl").status == 0
    provider.requests.clear()


@pytest.mark.parametrize(
    "command",
    [
        "eval d.json --cases few.jsonl --out",
        "rescore last --out",
        "report last --out",
        "compare last~1 last --out",
        "improve d.json --cases few.jsonl --out new.yaml --report",
    ],
)
def test_a_report_never_takes_the_place_of_a_definitions_file(cli, provider, project, command):
    before = contents()
    for target in ("d.json", "prompt.md", "check.md", "cases.json"):
        result = cli(*command.split(), target)
        assert (result.status, "would be lost" in result.err) == (2, True), target
    assert (contents(), provider.requests) == (before, [])


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("eval d.json --baseline base.jsonl --out base.jsonl", "would be lost"),
        ("improve d.json --out check.yaml --force", "would be lost"),
        ("improve d.json --out prompt.md/new.yaml", "prompt.md is a file"),
        ("eval d.json --out prompt.md/new.csv", "prompt.md is a file"),
        (f"mine few.jsonl --model {MODEL} --out prompt.md/new.csv", "prompt.md is a file"),
    ],
)
def test_a_bad_target_is_refused_before_any_call(cli, provider, project, command, said):
    before = contents()
    assert said in cli(*command.split()).err
    assert (contents(), provider.requests) == (before, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("other.jsonl", '{"input": "x", "expected": true}\n'),
        ("other.csv", "input,expected\nx,true\n"),
        ("other.json", json.dumps(TOPIC)),
        ("notes.md", "### Setup\n\nRun `make`.\n"),
        ("index.html", "<!doctype html><title>Ours</title>"),
        ("pom.xml", '<?xml version="1.0"?>\n<project/>'),
    ],
)
def test_a_file_of_the_users_is_never_replaced(cli, provider, project, name, text):
    Path(name).write_text(text)
    for command in ("eval d.json", "report", "learn d.json"):
        result = cli(*command.split(), "--out", name)
        assert (result.status, "would be lost" in result.err) == (2, True), command
    assert (Path(name).read_text(), provider.requests) == (text, [])


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".csv", ".html", ".md", ".xml"])
def test_any_report_may_replace_any_other_and_keeps_its_mode(cli, project, suffix):
    cases = write_cases("t.jsonl", [{"input": "a", "expected": "bug"}, {"input": "b"}])
    commands = ["report last", "report last~1 last", "compare last~1 last"]
    commands = commands[: 3 if suffix in (".json", ".html", ".md") else 2]
    commands += [f"eval {write_definition('t.yaml', TOPIC, cases=cases)}", "rescore"]
    (path := Path(f"r{suffix}")).touch(0o640)
    mode = path.stat().st_mode
    for command in commands:
        assert cli(*command.split(), "--out", path).status == 0, command
    assert path.stat().st_mode == mode


@pytest.mark.parametrize("label", [None, "bug", "other"])
def test_results_that_were_labelled_since_are_not_replaced(cli, provider, label):
    provider.always(json={"label": "bug"})
    cases = write_cases("c.jsonl", [{"input": "a", "expected": label}])
    command = ("eval", write_definition("t.yaml", TOPIC, cases=cases), "--out", "r.jsonl")
    assert [cli(*command).status for _ in range(2)] == [0, 0]
    row = json.loads(Path("r.jsonl").read_text())
    write_cases("r.jsonl", [row | {"expected": "other" if label == "bug" else "bug"}])
    assert "holds labels" in cli(*command).err


@pytest.mark.parametrize("starter", starter_names())
def test_untouched_results_of_any_shape_are_replaced(cli, provider, starter):
    command = ("eval", starter, "--model", MODEL, "--split", "dev", "-o", "r.jsonl", "-o", "r.csv")
    assert all(cli(*command).status in (0, 1) for _ in range(2))


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else():
    Path("a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(Path("a.txt")) as file:
        file.write("half")
        raise KeyboardInterrupt
    assert contents() == {Path("a.txt"): b"old"}


def test_python_is_refused_too(project):
    with pytest.raises(faircall.InputError, match="would be lost"):
        export([faircall.load_run("last")], "prompt.md")


def test_an_improved_definition_saved_elsewhere_still_finds_its_files(cli, project):
    faircall.improve("d.json", max_calls=170).save("new/d.yaml")
    moved = faircall.load("new/d.yaml")
    assert moved.follow_up.instructions == "Is it a question?"
    assert moved.instructions.startswith("Be helpful.")
    assert (moved.folder / moved.cases[0].file).samefile("cases.json")
