"""No gate approves a model that is broken, in any way, for any shape."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

import faircall
from tests.fake import Answer
from tests.samples import JUDGE, RULES, SEARCH, TOPIC, write_cases, write_definition
from tests.simulated import FLAG, coin, labelled, scored

TOOLS = SEARCH | {"tools": {"search": "Looks facts up.", "calculate": "Does sums."}}
# A definition, its requirements, and the answer that is usual, one that is rare and another.
SHAPES = {
    "flags": (RULES, {"f1": ">= 0.5", "rude.recall": ">= 0.8"}, [], ["rude"], ["leak"]),
    "guard": (RULES | {"guard": {"block": ["rude"]}}, {"f1": ">= 0.4"}, [], ["rude"], ["leak"]),
    "tools": (TOOLS, {"f1": ">= 0.5", "recall": ">= 0.8"}, [], ["search"], ["calculate"]),
    "choice": (TOPIC, {"f1": ">= 0.5", "recall": ">= 0.8"}, "other", "bug", "billing"),
    "scale": (JUDGE | {"guard": {"below": 2}}, {"f1": ">= 0.4"}, 3, 1, 5),
}
KINDS = [0] * 8 + [1, 2]
"""Which of those answers each of ten cases expects."""
FAILS = None
# The answer given to each of the three kinds of case.
BROKEN = {
    "never fires": (0, 0, 0),
    "always fires": (1, 1, 1),
    "wrong label": (0, 2, 1),
    "one label lost": (0, 0, 2),
    "errors on the hard cases": (0, FAILS, 2),
}
COUNT = 300


def answer_of(way, number):
    """The sound model finds every rare case, at the price of many false alarms."""
    kind = KINDS[number % 10]
    if way == "sound":
        return kind or {0: 1, 10: 2, 20: 1, 30: 2}.get(number % 40, 0) * (number % 50 != 0)
    return BROKEN[way][kind]


def reply(shape, index):
    answer = None if index is FAILS else SHAPES[shape][2 + index]
    if answer is None:
        return "?" if shape != "tools" else ""
    if shape == "tools":
        return Answer(calls=[(answer[0], {})]) if answer else "I know."
    if shape == "choice":
        return {"label": answer}
    if shape == "scale":
        return {"reason": "So.", "score": answer}
    return {flag: flag in answer for flag in RULES["flags"]}


def prepare(provider, shape, way):
    """`sound.yaml`, and `broken.yaml`, whose instructions break the model in this way."""
    document, require, *answers = SHAPES[shape]
    expected = [answers[KINDS[number % 10]] for number in range(COUNT)]
    splits = [("train", "dev", "test", "test", "test")[number // 60] for number in range(COUNT)]
    document = document | {"cases": write_cases("cases.jsonl", labelled(expected, split=splits))}
    write_definition("sound.yaml", document, require=require)
    write_definition("broken.yaml", document, require=require, instructions="Break.")
    write_definition("ungated.yaml", document, instructions="Break.")

    def respond(seen):
        if "text " not in seen.text or seen.system.startswith(("You improve", "Reply in")):
            return "Break."
        number = int(seen.text.split("text ")[1].split()[0])
        return reply(shape, answer_of(way if "Break." in seen.system else "sound", number))

    provider.strict = False  # Checking thousands of requests is slow, and is done elsewhere.
    provider.respond(respond)


def junit_passes(file):
    suite = ElementTree.parse(file).getroot()[0]
    return suite.get("failures") == suite.get("errors") == "0"


def pytest_status(file):
    Path("pytest.ini").write_text(f"[pytest]\nfaircall_definitions = {file}\n")
    return pytest.main(["--disable-plugin-autoload", "-p", "faircall.pytest_plugin", "-sq", file])


@pytest.mark.parametrize("way", BROKEN)
@pytest.mark.parametrize("shape", SHAPES)
def test_no_gate_approves(provider, cli, shape, way):
    prepare(provider, shape, way)
    assert cli("eval", "sound.yaml", "--out", "base.jsonl", "--out", "sound.xml").status == 0
    failing = 3 if "errors" in way else 1
    assert cli("eval", "broken.yaml", "--out", "required.xml").status == failing
    compared = cli("compare", "last~1", "last", "--json").json
    assert compared["verdict"] == ("unclear" if "errors" in way else "worse")
    assert cli("eval", "ungated.yaml", "--baseline", "base.jsonl").status == failing
    cli("report", "last", "--out", "later.xml")
    passes = [junit_passes(file) for file in ("sound.xml", "required.xml", "later.xml")]
    assert passes == [True, False, False]
    assert [pytest_status("sound.yaml"), pytest_status("broken.yaml")] == [0, 1]


@pytest.mark.parametrize("way", BROKEN)
@pytest.mark.parametrize("shape", SHAPES)
def test_improve_never_calls_it_a_gain(provider, shape, way):
    prepare(provider, shape, way)
    found = faircall.improve("sound.yaml", goal="accuracy", max_calls=760)
    assert any("rule added" in step.change for step in found.steps)
    assert not found.reliable


def test_a_guards_figures_are_of_blocked_or_not():
    guard = RULES | {"guard": {"block": ["leak"]}}
    run = scored(guard, [["leak"]] * 20 + [[]] * 5, [["rude"]] * 25)
    figures = [run.metrics[name].value for name in ("recall", "false_positive_rate", "flag_rate")]
    assert figures == [0, 0, 0]
    choice = scored(TOPIC | {"guard": {"block": ["bug"]}}, ["bug", "other"] * 5, ["other"] * 10)
    assert choice.metrics["recall"].value == 0


def test_a_wrong_tool_is_a_false_positive_and_a_false_negative(cli):
    run = scored(TOOLS, ["search"] * 4 + [False] * 2, ["search", *["calculate"] * 4, False])
    names = ("precision", "recall", "f1", "false_positive_rate")
    assert [run.metrics[name].value for name in names] == pytest.approx(
        [1 / 5, 1 / 4, 2 / 9, 1 / 2]
    )
    assert run.quality.confusion["call"] == {"call": 1, "no call": 0, "wrong tool": 3}


def test_equal_models_fail_the_gate_at_most_one_time_in_twenty():
    document, failed = {"flags": ["a", "b", "c"]}, 0
    expected = [[flag for flag in "abc" if coin(flag, n) < 0.2] for n in range(150)]

    def noisy(seed):
        flipped = [{f for f in "abc" if coin(seed, f, n) < 0.15} for n in range(150)]
        return scored(
            document, expected, [[*x ^ {*y}] for x, y in zip(flipped, expected, strict=True)]
        )

    runs = [noisy(seed) for seed in range(15)]
    pairs = [(one, other) for one in runs for other in runs if one is not other]
    failed = sum(not faircall.compare(*pair).passed for pair in pairs[::2])
    assert failed <= len(pairs[::2]) / 20


def function_job(body, cases, document=JUDGE):
    Path("app.py").write_text(f"def decide(text):\n    return {body}\n")
    write_cases("cases.jsonl", cases)
    return write_definition("d.yaml", document, model="python/app.py:decide", cases="cases.jsonl")


def test_a_baseline_that_pairs_few_cases_does_not_pass(cli):
    cases = labelled([4] * 200)
    cli("eval", function_job("4", cases), "--out", "base.jsonl")
    edited = [case | {"input": "new"} for case in cases[3:]]
    result = cli(
        "eval", function_job("4", cases[:3] + edited), "--baseline", "base.jsonl", "--json"
    )
    assert result.status == 1
    assert "Only 3 of the baseline's 200 cases" in result.err and "197 changed" in result.err
    found = result.json["comparison"]
    assert (len(found["edited"]), found["only_before"], found["only_after"]) == (197, [], [])


@pytest.mark.parametrize("baseline", ["base.jsonl", "base.json", "last"])
@pytest.mark.parametrize(
    ("violation", "status"),
    [({"expected": None}, 1), ({"input": "new"}, 1), (None, 1), ({"expected": False}, 0)],
    ids=["unlabelled", "edited", "removed", "corrected"],
)
def test_a_baseline_does_not_pass_without_the_cases_of_a_rare_label(
    cli, baseline, violation, status
):
    cases = labelled([True] * 5 + [False] * 95)
    cli("eval", function_job("True", cases, FLAG), "--out", "base.jsonl", "--out", "base.json")
    now = [case | violation for case in cases[:5] if violation] + cases[5:]
    result = cli("eval", function_job("False ", now, FLAG), "--baseline", baseline)
    assert result.status == status
    assert ("""Only 0 of the baseline's 5 cases labelled "bad\"""" in result.err) == bool(status)


@pytest.mark.parametrize(
    ("document", "before", "after", "metric", "verdict"),
    [
        (JUDGE, "4", "2", "mean", "worse"),
        (JUDGE | {"guard": {"above": 4}}, "4", "2", "mean", "better"),
        (FLAG, "True", "False", "flag_rate", "changed"),
        (TOPIC, "'bug'", "'other'", "bug.rate", "changed"),
    ],
)
def test_unlabelled_runs_are_compared_on_the_mean_or_the_rate(
    cli, document, before, after, metric, verdict
):
    cli("eval", function_job(before, labelled([None] * 30), document), "--out", "base.jsonl")
    function_job(f"{after} ", labelled([None] * 30), document)
    for option in ([], ["--metric", metric]):
        result = cli("eval", "d.yaml", "--baseline", "base.jsonl", "--json", *option)
        found = result.json["comparison"]
        assert (found["metric"], found["verdict"]) == (metric, verdict)
        assert result.status == (verdict != "better")


def test_rescoring_reads_the_labels_from_the_column_that_the_run_read(cli):
    cases = [case | {"final": 4} for case in labelled([1] * 3)]
    cli("eval", function_job("4", cases), "--column", "expected=final")
    assert [cli("rescore", "--json").json["percent_correct"] for _ in range(2)] == [100, 100]
    assert cli("rescore", "--column", "expected=expected", "--json").json["percent_correct"] == 0


def test_percent_correct_is_of_the_labelled_cases():
    run = scored(FLAG, [True] * 10 + [None] * 100, [True] * 8 + [False, OSError()] + [True] * 100)
    assert run.percent_correct == 80


@pytest.mark.parametrize(
    ("require", "said"),
    [
        ({"false_positive_rate": "<= 5"}, "can never fail.*Write 0.05 or 5%"),
        ({"false_positive_rate": "<= 1"}, "can never fail.*Write 0.01 or 1%"),
        ({"bad.recall": "low >= 90"}, "can never be met.*Write 0.9 or 90%"),
        ({"percent_correct": ">= 0.9"}, "write 90"),
        ({"recall": ">= 0"}, "can never fail, as it runs from 0 to 1"),
        ({"max_latency": ">= 0"}, "can never fail"),
        ({"false_positive_rate": "< 0"}, "can never be met"),
        ({"recall": "> 1"}, "can never be met"),
    ],
)
def test_a_bound_in_the_wrong_unit_is_refused(require, said):
    with pytest.raises(faircall.InputError, match=said):
        scored(FLAG | {"require": require}, [True], [True])


def test_a_percentage_of_percent_correct_is_in_its_own_unit():
    run = scored(FLAG | {"require": {"percent_correct": ">= 90%"}}, [True, False], [True, True])
    assert not run.passed


def test_a_bound_at_the_bottom_of_a_scale_is_refused():
    judge = {"instructions": "Rate it.", "scale": {1: "", 5: ""}, "require": {"mean": ">= 1"}}
    with pytest.raises(faircall.InputError, match="can never fail, as it runs from 1 to 5"):
        scored(judge, [3], [3])


def test_an_interrupted_baseline_passes_nothing():
    before = scored(FLAG, [True] * 3, [True] * 3)
    before.header.planned = 200
    found = faircall.compare(before, scored(FLAG, [True] * 200, [True] * 3 + [False] * 197))
    assert not found.passed
    assert "Only 3 of the baseline's 200 cases" in found.shortfall
    assert "197 were never reached" in found.shortfall
