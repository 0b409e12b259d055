"""No command writes over a file that it, or its definition, reads."""

import json
from pathlib import Path

import pytest

import faircall
from faircall.report.exports import export
from tests.samples import MODEL, SEARCH, write_cases, write_definition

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
        ("improve d.json --out check.yaml", "would be lost"),
        ("improve d.json --out prompt.md/new.yaml", "prompt.md is a file"),
        ("eval d.json --out prompt.md/new.csv", "prompt.md is a file"),
        (f"mine few.jsonl --model {MODEL} --out prompt.md/new.csv", "prompt.md is a file"),
    ],
)
def test_a_bad_target_is_refused_before_any_call(cli, provider, project, command, said):
    before = contents()
    assert said in cli(*command.split()).err
    assert (contents(), provider.requests) == (before, [])


def test_python_is_refused_too(project):
    with pytest.raises(faircall.InputError, match="would be lost"):
        export([faircall.load_run("last")], "prompt.md")


def test_an_improved_definition_saved_elsewhere_still_finds_its_files(cli, project):
    assert cli("improve", "d.json", "--out", "new/d.yaml", "--max-calls", 170).status == 0
    moved = faircall.load("new/d.yaml")
    assert moved.follow_up.instructions == "Is it a question?"
    assert moved.instructions.startswith("Be helpful.")
    assert (moved.folder / moved.cases.file).samefile("cases.json")
