import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import faircall
from tests.samples import JUDGE, RULES, SEARCH, unfenced, write_cases, write_definition
from tests.simulated import FLAG, labelled, run_of, scored


def paired(fixed, broken, same=20, **more):
    expected = [True] * (fixed + broken + same)
    before = [False] * fixed + [True] * (broken + same)
    after = [True] * fixed + [False] * broken + [True] * same
    return faircall.compare(*(scored(FLAG, expected, side, **more) for side in (before, after)))


@settings(max_examples=15)
@given(st.integers(0, 15), st.integers(1, 15))
def test_the_test_is_mcnemars_exact_one(fixed, broken):
    comparison = paired(fixed, broken)
    assert comparison.p_value == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue)
    assert (len(comparison.fixed), len(comparison.broken)) == (fixed, broken)
    found = comparison.metrics["accuracy"]
    assert found.difference == pytest.approx((fixed - broken) / (fixed + broken + 20))
    assert found.low <= found.difference <= found.high


def test_groups_are_swapped_whole():
    groups = ["a"] * 5 + ["b"] * 3 + ["c", "d", "e", "e"] + list(range(20))
    sums = [sum(s) for s in itertools.product(*[(n, -n) for n in (5, 3, 1, 1, 2)])]
    comparison = paired(10, 2, group=groups)
    assert comparison.p_value == pytest.approx(sum(abs(s) >= 8 for s in sums) / len(sums))
    assert comparison.verdict == "unclear"


def test_the_sentence_says_better_worse_or_how_many_cases_are_needed():
    assert paired(10, 0).sentence == "Better: accuracy went from 0.67 to 1.00 on 30 cases."
    assert paired(0, 10).sentence.startswith("Worse")
    close = paired(6, 3, same=91)
    assert close.sentence.startswith("Too close to call")
    # Connor's formula for 9% discordant pairs and a difference of 3% gives about 780.
    assert 600 <= close.cases_needed <= 1200


def test_identical_runs_leave_room_for_doubt():
    found = paired(0, 0, same=30)
    assert (found.p_value, found.verdict) == (1, "unclear")
    assert found.metrics["accuracy"].low < -0.05


def test_another_metric_can_decide():
    expected = [True] * 20 + [False] * 200
    before = scored(FLAG, expected, [False] * 220)
    after = scored(FLAG, expected, [True] * 40 + [False] * 180)
    assert faircall.compare(before, after).verdict == "unclear"
    assert faircall.compare(before, after, metric="recall").verdict == "better"
    assert faircall.compare(before, after, metric="false_positive_rate").verdict == "worse"
    assert faircall.compare(before, after, metric="flag_rate").verdict == "changed"
    with pytest.raises(faircall.InputError, match="cannot decide"):
        faircall.compare(before, after, metric="mae")


def test_a_scale_is_decided_by_the_size_of_its_errors():
    before, after = (scored(JUDGE, [5] * 12, [score] * 12) for score in (1, 4))
    comparison = faircall.compare(before, after)
    assert (comparison.verdict, comparison.fixed) == ("better", [])
    assert comparison.p_value == pytest.approx(2 / 2**12)


def test_unmatched_and_errored_cases_are_reported_and_not_scored():
    cases = labelled([True] * 6)
    answers = {case["input"]: True for case in cases} | {"edited": True}
    before = run_of(FLAG, cases[:5], answers)
    edited = cases[2] | {"input": "edited"}
    after = run_of(FLAG, [cases[1], edited, *cases[3:]], answers | {"text 3": OSError("down")})
    comparison = faircall.compare(before, after)
    assert (comparison.only_before, comparison.only_after) == (["c0"], ["c5"])
    assert comparison.edited == ["c2"]
    assert (comparison.errored, comparison.broken, comparison.paired) == (["c3"], [], 2)


def test_a_corrected_label_is_not_a_fixed_case():
    before, after = (scored(FLAG, [label, True], [True, True]) for label in (False, True))
    comparison = faircall.compare(before, after)
    assert comparison.fixed == []
    assert "1 labels differ" in comparison.notes[0]


@pytest.fixture
def two_prompts(provider):
    """The strict prompt gets every case right; the lax one misses the ten rude ones."""
    write_cases("cases.jsonl", labelled([["rude"]] * 10 + [[]] * 10))
    for name in ("strict", "lax"):
        write_definition(f"{name}.yaml", RULES, instructions=f"Be {name}.", cases="cases.jsonl")
    provider.respond(
        lambda seen: {"rude": "strict" in seen.system and len(unfenced(seen)) == 6, "leak": False}
    )


def test_compare_shows_the_diff_the_cases_and_one_closing_sentence(cli, two_prompts):
    first, second = (
        cli("eval", f"{name}.yaml", "--json").json["run"] for name in ("lax", "strict")
    )
    shown = cli("compare", first, second).out
    assert "-Be lax.\n+Be strict." in shown
    assert '"rude": true' in shown.replace('":t', '": t')
    assert shown.splitlines()[-1].startswith("Better")
    found = cli("compare", "--json").json
    assert (found["fixed"], found["broken"]) == ([f"c{n}" for n in range(10)], [])
    assert set(found["metrics"]["recall"]) == {"before", "after", "difference", "low", "high"}


@pytest.mark.parametrize("baseline", ["last", "base.jsonl", "base.json"])
def test_a_reliable_regression_fails_the_build(cli, two_prompts, monkeypatch, baseline):
    cli("eval", "strict.yaml", "--out", "base.jsonl", "--out", "base.json")
    if baseline != "last":
        monkeypatch.setenv("FAIRCALL_HOME", "another-machine")
    assert cli("eval", "strict.yaml", "--baseline", baseline).status == 0
    worse = cli("eval", "lax.yaml", "--baseline", baseline, "--json")
    assert worse.status == 1
    assert len(worse.json["comparison"]["broken"]) == 10


def test_a_useless_baseline_is_refused_before_any_call(cli, two_prompts, provider):
    assert "not results" in cli("eval", "lax.yaml", "--baseline", "cases.jsonl").err
    write_cases("other.jsonl", [{"input": "other", "outcome": "right", "actual": []}])
    assert "no verdict for any" in cli("eval", "lax.yaml", "--baseline", "other.jsonl").err
    assert provider.requests == []


def test_two_results_files_can_be_compared(cli, two_prompts):
    for name in ("lax", "strict"):
        cli("eval", f"{name}.yaml", "--out", f"{name}.jsonl")
    found = cli("compare", "lax.jsonl", "strict.jsonl", "--definition", "lax.yaml", "--json").json
    assert found["verdict"] == "better"


def test_a_run_is_scored_again_without_a_call(cli, two_prompts, provider):
    assert cli("eval", "lax.yaml", "--json").json["percent_correct"] == 50
    cases = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
    write_cases("cases.jsonl", [case | {"expected": []} for case in cases[:5]] + cases[5:])
    calls = len(provider.requests)
    again = cli("rescore", "last", "--json").json
    assert (again["percent_correct"], again["cost"]) == (75, 0)
    assert len(provider.requests) == calls
    assert faircall.load_run("last").percent_correct == 75
    assert faircall.load_run("last~1").percent_correct == 50


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("lax.yaml --baseline base.json --metric f2", "cannot decide"),
        ("lax.yaml --metric f1", "--baseline"),
        ("lax.yaml --baseline base.json --cases bare.jsonl --metric f1", "has a label"),
        ("lax.yaml --baseline last --cases edited.jsonl", "no verdict for any"),
        ("search.yaml --baseline base.json --cases bare.jsonl", "one shape"),
    ],
)
def test_a_gate_that_could_not_work_is_refused_first(cli, two_prompts, provider, arguments, said):
    cli("eval", "strict.yaml", "--out", "base.json")
    write_cases("bare.jsonl", labelled([None] * 20))
    write_cases("edited.jsonl", [case | {"input": "new"} for case in labelled([[]])])
    write_definition("search.yaml", SEARCH)
    provider.requests.clear()
    result = cli("eval", *arguments.split())
    assert (result.status, said in result.err, provider.requests) == (2, True, [])


def test_a_results_row_without_a_verdict_is_not_a_clean_one(cli, two_prompts):
    write_cases("base.jsonl", [case | {"outcome": "right"} for case in labelled([[]])])
    assert '"actual" is missing' in cli("eval", "lax.yaml", "--baseline", "base.jsonl").err


def test_a_cases_own_reason_is_not_read_back_as_the_models(cli, two_prompts):
    write_cases("cases.jsonl", [c | {"reason": "The ranker's."} for c in labelled([["rude"]])])
    cli("eval", "lax.yaml", "--out", "base.jsonl")
    found = cli("eval", "strict.yaml", "--baseline", "base.jsonl", "--json").json
    assert found["comparison"]["changes"][0]["before"]["reason"] is None


def test_the_sentence_never_moves_from_a_figure_to_itself():
    assert "from 0.997 to 1.000" in paired(6, 0, same=1994).sentence


def test_scoring_again_does_not_lose_a_mapped_column_or_the_new_file(cli, two_prompts):
    write_cases("gold.jsonl", [{"input": f"text {n}", "gold": ["rude"]} for n in range(4)])
    cli("eval", "lax.yaml", "--cases", "gold.jsonl", "--column", "expected=gold")
    assert "--column expected=NAME" in cli("rescore", "--cases", "gold.jsonl").err
    write_cases("fixed.jsonl", [{"input": f"text {n}", "expected": []} for n in range(4)])
    assert cli("rescore", "--cases", "fixed.jsonl", "--json").json["percent_correct"] == 100
    assert cli("rescore", "--json").json["percent_correct"] == 100


def test_a_page_does_not_claim_to_know_a_results_files_prompt(cli, two_prompts):
    cli("eval", "lax.yaml", "--out", "lax.jsonl")
    cli("eval", "strict.yaml")
    assert cli("compare", "lax.jsonl", "last", "--out", "c.html").status == 0
    page = Path("c.html").read_text("utf-8")
    assert "does not hold its prompt" in page and "have the same prompt" not in page
    assert page.count("Be strict.") == 1


def test_summaries_of_other_cases_are_compared_once_those_are_known(cli, two_prompts):
    write_cases("other.jsonl", [{"input": f"rude {n}", "expected": ["rude"]} for n in range(8)])
    for name in ("lax", "strict"):
        outs = ("--out", f"{name}.json", "--out", f"{name}.jsonl")
        cli("eval", f"{name}.yaml", "--cases", "other.jsonl", *outs)
    command = ("compare", "--definition", "lax.yaml", "--json", "lax.json")
    assert "--cases" in cli(*command, "strict.json").err
    assert len(cli(*command, "strict.json", "--cases", "other.jsonl").json["fixed"]) == 8
    assert len(cli(*command, "strict.jsonl").json["fixed"]) == 8


def test_every_report_of_a_failed_build_shows_the_regression(cli, two_prompts):
    cli("eval", "strict.yaml", "--out", "base.jsonl")
    outs = ("--out", "r.md", "--out", "r.xml", "--out", "r.html")
    for name, failures in (("strict", 0), ("lax", 1)):
        assert cli("eval", f"{name}.yaml", "--baseline", "base.jsonl", *outs).status == failures
        assert ElementTree.parse("r.xml").find("testsuite").get("failures") == str(failures)
        for report in ("r.md", "r.html"):
            text = Path(report).read_text("utf-8")
            assert ("Worse than the baseline" in text) == ("1.00 to 0.50" in text) == bool(failures)
