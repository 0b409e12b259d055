"""An application's own function in place of the model."""

import functools
import sys
import threading
from pathlib import Path

import pytest

import faircall
from tests.samples import JUDGE, RULES, SEARCH, write_cases, write_definition


async def waits(text):
    return len(text)


@pytest.mark.parametrize(
    "function",
    [
        len,
        waits,
        lambda input: len(input),
        lambda **named: len(named["input"]),
        functools.partial(waits),
    ],
)
def test_any_callable_can_decide(function):
    assert faircall.load(JUDGE | {"model": function}).decide("abc").score == 3


def test_it_gets_the_context_and_the_tools_on_offer():
    def pipeline(text, context, tools):
        return tools[0]["name"] if context == [{"role": "user", "content": "Hi"}] else "answer"

    trigger = faircall.load(SEARCH).replace(model=pipeline)
    assert trigger.decide("x", context="user: Hi").labels == ("web_search",)
    assert trigger.decide("x").labels == ("answer",)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda text: 1 / 0, "function"),
        (lambda text: next(iter(())), "function"),
        (lambda text: sys.exit(1), "function"),
        (lambda text: None, "unreadable"),
        (lambda text: ["unheard of"], "unreadable"),
        (lambda text: faircall.Verdict(labels=("unheard of",)), "unreadable"),
    ],
)
def test_a_fault_is_an_error_not_a_pass(function, kind):
    run = faircall.evaluate(
        faircall.load(RULES | {"model": function}), [{"input": "x", "expected": []}]
    )
    assert [trial.error.kind for trial in run.errors] == [kind]


def test_blocking_functions_run_as_wide_as_asked():
    everyone = threading.Barrier(40, timeout=20)
    judge = faircall.load(JUDGE | {"model": lambda text: everyone.wait() % 5 + 1})
    run = faircall.evaluate(judge, [{"input": str(n)} for n in range(40)], concurrency=40)
    assert (run.error_count, run.metrics["mean"].value) == (0, 3)


def test_a_regex_baseline_runs_from_the_command_line(cli):
    Path("base.py").write_text("import re\ndef decide(text): return bool(re.search('today', text))")
    cases = [{"input": text, "expected": True} for text in ("News today", "Latest news")]
    Path("sub").mkdir()
    file = write_definition("sub/s.yaml", SEARCH)
    command = ("eval", file, "--cases", write_cases("c.jsonl", cases), "--json", "--model")
    assert cli(*command, "python/base.py:decide").json["metrics"]["recall"]["value"] == 0.5
    missing = cli(*command, "python/base.py:other")
    assert missing.status == 2 and 'no function "other"' in missing.err
