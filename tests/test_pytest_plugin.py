import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.samples import JUDGE, RULES, TOPIC, unfenced, write_cases, write_definition

CASES = [
    {"id": "caught", "input": "bug", "expected": "bug"},
    {"id": "missed", "input": "other \x1b[2J", "expected": "bug"},
    {"id": "false-alarm", "input": "bug again", "expected": "billing"},
]


@pytest.fixture
def project(provider, capsys):
    """Runs pytest on a project whose one definition lies outside its `testpaths`."""
    provider.respond(lambda seen: {"label": unfenced(seen).split()[0]})
    Path("evals").mkdir()
    Path("checks").mkdir()

    def run(require, *arguments, document=TOPIC, cases=CASES, pattern="evals/*.yaml"):
        write_cases("evals/cases.jsonl", cases)
        write_definition("evals/topic.yaml", document, cases="cases.jsonl", require=require)
        ini = f"[pytest]\ntestpaths = checks\nfaircall_definitions = {pattern}\n"
        Path("pytest.ini").write_text(ini)
        outcomes = {}

        class Listener:
            def pytest_runtest_logreport(self, report):
                if report.when == "call":
                    outcomes[report.nodeid.partition("::")[2]] = report

        only = ["--disable-plugin-autoload", "-p", "faircall.pytest_plugin", "--assert=plain"]
        status = pytest.main([*only, "--strict-markers", "-s", "-rs", *arguments], [Listener()])
        return SimpleNamespace(status=status, tests=outcomes, text="".join(capsys.readouterr()))

    return run


def test_each_requirement_is_a_test_and_all_share_one_run(project, provider):
    ran = project({"accuracy": ">= 0.3", "bug.recall": ">= 0.9", "bug.precision": ">= 0.9"})
    assert ran.status == 1
    assert [test.outcome for test in ran.tests.values()] == ["passed", "failed", "failed"]
    assert len(provider.requests) == 3
    recall, precision = (ran.tests[f"bug.{name}"].longreprtext for name in ("recall", "precision"))
    assert "bug.recall is 0.5; required >= 0.9" in recall
    assert r'missed  expected bug, got other: "other \x1b[2J"' in recall
    assert "false-alarm" not in recall
    assert "false-alarm" in precision and "missed" not in precision


def test_a_second_run_uses_the_cache(project, provider):
    assert [project({"accuracy": "> 0"}, "-m", "faircall").status for _ in range(2)] == [0, 0]
    assert len(provider.requests) == 3


def test_a_run_with_an_error_never_passes(project, provider):
    provider.respond(lambda seen: {"label": "bug"} if unfenced(seen) == "bug" else "Not JSON.")
    ran = project({"accuracy": "> 0"})
    assert ran.status == 1
    assert "2 cases got no verdict" in ran.tests["accuracy"].longreprtext


def test_the_worst_scores_come_first(project, provider):
    provider.always(json={"reason": "Fine.", "score": 5})
    cases = [{"id": f"at-{n}", "input": f"text {n}", "expected": n} for n in (4, 1, 5)]
    ran = project({"mae": "< 1", "within_one": ">= 1"}, document=JUDGE, cases=cases)
    mae = ran.tests["mae"].longreprtext
    assert mae.index("at-1") < mae.index("at-4") and "at-5" not in mae
    assert "at-4" not in ran.tests["within_one"].longreprtext


def test_a_rate_shows_the_cases_that_fired(project, provider):
    provider.respond(lambda seen: {"rude": "fool" in seen.text, "leak": False})
    cases = [{"id": "loud", "input": "You fool."}, {"id": "calm", "input": "Hello."}]
    text = project({"flag_rate": "< 0.1"}, document=RULES, cases=cases).text
    assert "loud  got rude" in text and "calm" not in text


def test_the_model_and_the_split_can_be_set(project, provider):
    cases = [CASES[0] | {"split": "test"}, CASES[1] | {"split": "dev"}]
    settings = ["-o", "faircall_model=ollama/small", "-o", "faircall_split=test"]
    assert project({"accuracy": ">= 1"}, *settings, cases=cases).status == 0
    assert [seen.body["model"] for seen in provider.requests] == ["small"]


@pytest.mark.parametrize(
    ("require", "options", "status", "said"),
    [
        ({"f1": "> 0"}, {"pattern": "eval/*.yaml"}, 4, 'matches "eval/*.yaml"'),
        ({"f1": "good"}, {}, 2, "Write a comparison"),
        ({"f2": "> 0"}, {}, 1, "not a metric here"),
        ({"f1": "> 0"}, {"cases": [{"input": "a", "expected": "bgu"}]}, 1, "cases.jsonl, line 1"),
        ({}, {}, 5, "has no `require` lines"),
    ],
)
def test_a_wrong_set_up_never_passes(project, provider, require, options, status, said):
    ran = project(require, **options)
    assert (ran.status, said in ran.text, provider.requests) == (status, True, [])


def test_naming_other_tests_calls_no_model(project, provider):
    assert project({"f1": "> 0"}, "checks").tests == {}
    assert provider.requests == []


def test_a_project_that_does_not_use_it_loads_nothing_more():
    Path("test_loaded.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    ours = {name for name in sys.modules if name.startswith(('faircall', 'msgspec'))}\n"
        "    assert ours == {'faircall', 'faircall.pytest_plugin'}\n"
    )
    ran = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert "1 passed" in ran.stdout
