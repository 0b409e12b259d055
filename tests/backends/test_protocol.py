import subprocess
import sys
from pathlib import Path

import pytest

import faircall
from faircall.core.messages import Reply, Usage
from tests.samples import RULES, SEARCH, write_cases, write_definition

PACKAGE = '''
import faircall

calls = []


class Keyword(faircall.Backend):
    """`keyword/WORD` raises the first flag where a text holds WORD."""

    cacheable = True

    def __init__(self, spec):
        self.word = spec.id

    def input_limit(self, definition, case):
        return 500

    async def decide(self, definition, case):
        calls.append(case.text)
        return list(definition.labels)[:1] if self.word in case.text else []
'''
CASES = [{"input": "You idiot.", "expected": "rude"}, {"input": "Thanks.", "expected": []}]


@pytest.fixture
def calls(monkeypatch):
    """Installs the package, and gives the texts that its backend was asked about."""
    (info := Path("site/keyword_backend-1.0.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: keyword-backend\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[faircall.backends]\nkeyword = kw_backend:Keyword\n")
    Path("site/kw_backend.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(Path("site").absolute())
    write_definition("d.yaml", RULES, model="keyword/idiot", cases=write_cases("c.jsonl", CASES))
    yield __import__("kw_backend").calls
    del sys.modules["kw_backend"]


def test_a_third_party_backend_is_evaluated_and_cached(calls, cli):
    planned = cli("eval", "d.yaml", "--dry-run", "--json").json
    assert (planned["calls"], planned["cost"], calls) == (2, None, [])
    first, second = (cli("eval", "d.yaml", "--json").json for _ in range(2))
    assert (first["model"], first["percent_correct"], first["cost"]) == ("keyword/idiot", 100, None)
    assert (second["cached_count"], len(calls)) == (2, 2)


def test_a_run_opens_where_its_backend_is_not_installed(calls, cli):
    run = cli("eval", "d.yaml", "--json").json["run"]
    # A new process lacks the folder that the fixture put on the path.
    command = [sys.executable, "-m", "faircall", "report", run, "--out", "r.html", "--out", "r.md"]
    subprocess.run(command, check=True)
    assert "keyword/idiot" in Path("r.md").read_text()
    assert "keyword/idiot" in Path("r.html").read_text()


def test_a_third_party_backend_guards_within_its_input_limit(calls):
    guard = faircall.Guard("d.yaml")
    assert guard.check("Thanks.").allowed
    assert guard.check("Thanks. " * 200 + "You idiot.").triggered == ("rude",)
    assert max(map(len, calls)) == 500


def test_an_unknown_prefix_lists_the_known_ones(calls):
    with pytest.raises(faircall.InputError, match=r"azure, keyword, learned.*base_url"):
        faircall.load(RULES | {"model": "kw/x"})


@pytest.mark.parametrize(("result", "status"), [([], "pass"), (None, "error"), ("odd", "error")])
def test_an_instance_is_a_model_and_a_bad_result_is_an_error(result, status):
    class Fixed(faircall.Backend):
        def decide(self, definition, case):
            return result

    assert faircall.Guard(RULES | {"model": Fixed()}).check("x").status == status


class Scripted:
    """Implements faircall.Model, without inheriting from it."""

    identity, notes = "scripted", []

    def body(self, request):
        return {"text": request.messages[-1].content}

    def ceiling(self, request):
        return 0.01

    async def __call__(self, request):
        if request.tools:
            return Reply(text="Which city?")
        rude = str("idiot" in request.messages[-1].content).lower()
        text = f'{{"rude": {rude}, "leak": false, "label": "ask"}}'
        return Reply(text=text, usage=Usage(10, 2, cost=0.01))


def test_a_chat_model_of_ones_own_is_prompted_like_any_other():
    run = faircall.evaluate(faircall.load(RULES | {"model": Scripted()}), CASES, store="store")
    assert (run.percent_correct, run.header.cost) == (100, 0.02)
    assert faircall.load_run("last", "store").percent_correct == 100
    trigger = faircall.load(SEARCH | {"model": Scripted(), "follow_up": True})
    assert trigger.decide("Weather?").labels == ("ask",)


def test_a_functions_own_cost_is_counted_and_limited():
    def priced(text):
        return faircall.Verdict(labels=(), usage=Usage(cost=0.25))

    decision, cases = faircall.load(RULES | {"model": priced}), [{"input": n} for n in range(10)]
    assert faircall.evaluate(decision, cases).header.cost == 2.5
    assert faircall.Guard(decision).check("x").usage.cost == 0.25
    limited = faircall.evaluate(decision, cases, max_cost=0.6, concurrency=1)
    assert (limited.header.cost, limited.error_count) == (0.75, 7)
