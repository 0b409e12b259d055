"""Splits, filters, slices, repeats, grids and outputs."""

import json
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

import faircall
from faircall.datasets.cases import load_cases
from tests.samples import JUDGE, MODEL, RULES, SEARCH, TOPIC, write_cases, write_definition

CASES = [
    {"input": "a", "expected": "bug", "Team Name": "Café", "score": "4,6", "time": "2026-03-01"},
    {"input": "b", "expected": "other", "Team Name": "ops", "score": 5, "time": "15.03.2026"},
    {"input": "c", "expected": "bug", "Team Name": "ops", "score": -1, "time": 1775001600},
    {"input": "d", "expected": "billing", "split": "validation", "score": 0.2},
]
ALWAYS_BUG = faircall.load(TOPIC | {"model": lambda text: "bug"})


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"where": "team_name=OPS"}, "bc"),
        ({"where": "Team Name=Cafe\u0301"}, "a"),
        ({"where": "team_name!=ops"}, "ad"),
        ({"where": ["score>=4.5", "expected=bug"]}, "a"),
        ({"where": "team_name~af"}, "a"),
        ({"since": "2026-03-15"}, "bc"),
        ({"since": "1 Mar 2026", "until": "2026-04-01"}, "ab"),
        ({"split": "dev", "where": "input=d"}, "d"),
    ],
)
def test_filters_keep_the_cases_named(options, kept):
    assert (
        "".join(t.case.text for t in faircall.evaluate(ALWAYS_BUG, CASES, **options).trials) == kept
    )


@pytest.mark.parametrize(
    "options", [{"where": "score"}, {"where": "score>9"}, {"since": "01/02/2026"}, {"split": "all"}]
)
def test_a_bad_or_empty_filter_is_refused(options):
    with pytest.raises(faircall.InputError):
        faircall.evaluate(ALWAYS_BUG, CASES, **options)


def test_harmless_cases_can_be_chosen():
    rules = faircall.load(RULES | {"model": lambda text: []})
    cases = [{"input": "a", "expected": []}, {"input": "b", "expected": ["rude"]}, {"input": "c"}]
    assert [t.case.text for t in faircall.evaluate(rules, cases, where="expected=none").trials] == [
        "a"
    ]


def test_ids_and_splits_come_from_content_and_keep_groups_whole():
    records = [{"input": str(n), "group": f"g{n // 2}"} for n in range(1000)]
    cases = list(load_cases(ALWAYS_BUG, records))
    later = list(load_cases(ALWAYS_BUG, [r | {"expected": "bug"} for r in records[500:]]))
    assert [(c.id, c.assigned_split) for c in later] == [
        (c.id, c.assigned_split) for c in cases[500:]
    ]
    assert len({(case.group, case.assigned_split) for case in cases}) == 500
    shares = Counter(case.assigned_split for case in cases)
    assert shares == pytest.approx({"train": 300, "dev": 300, "test": 400}, abs=60)


def test_slices_group_by_a_field_and_round_scores(provider, cli):
    provider.always(json={"label": "bug"})
    file = write_definition("t.yaml", TOPIC, cases=write_cases("c.jsonl", CASES))
    slices = cli("eval", file, "--by", "score", "--by", "expected", "--json").json["slices"]
    found = {k: (s["count"], s["metrics"]["accuracy"]["value"]) for k, s in slices["score"].items()}
    assert found == {"-1": (1, 1), "0": (1, 0), "5": (2, 0.5)}
    assert slices["expected"]["bug"]["count"] == 2
    assert cli("eval", file, "--by", "colour").status == 2


def test_repeats_show_unstable_cases_and_do_not_narrow_intervals(provider, cli):
    once, often = (
        faircall.evaluate(ALWAYS_BUG, CASES, repeat=n).metrics["accuracy"] for n in (1, 5)
    )
    assert (often.n, often.low, often.high) == pytest.approx((4, once.low, once.high))
    turn = count()
    provider.respond(lambda s: {"label": "other" if "\na\n" in s.text and next(turn) else "bug"})
    file = write_definition("t.yaml", TOPIC, cases=write_cases("c.jsonl", CASES))
    [unstable] = cli("eval", file, "--repeat", 3, "--json").json["unstable"]
    assert sorted(unstable["actual"]) == ["bug", "other", "other"]
    assert "2 x other, 1 x bug" in cli("eval", file, "--repeat", 3).out


def test_a_grid_runs_each_definition_on_each_model(provider, cli):
    provider.respond(lambda seen: {"label": "bug" if seen.vendor == "openai" else "other"})
    cases = write_cases("c.jsonl", CASES)
    files = [write_definition(f"{n}.yaml", TOPIC, instructions=n, cases=cases) for n in "xy"]
    command = ("eval", *files, "--model", MODEL, "--model", "anthropic/claude-haiku-5-5")
    cells = [(r["definition"], r["percent_correct"]) for r in cli(*command, "--json").json]
    assert cells == [("x", 50), ("x", 25), ("y", 50), ("y", 25)]
    assert cli(*command).out.partition("Per 1,000")[2].count("0/4") == 4


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("status", [200, 400])
def test_a_grid_of_every_shape_prints_with_or_without_labels_and_verdicts(
    provider, cli, labelled, status
):
    provider.always(status=status)
    files = []
    for n, (document, label) in enumerate(
        [(JUDGE, 2), (TOPIC, "bug"), (RULES, "rude"), (SEARCH, True)]
    ):
        cases = [
            {"input": "a", "expected": label if labelled else None, "team": "x"},
            {"input": "b"},
        ]
        files.append(
            write_definition(f"d{n}.yaml", document, cases=write_cases(f"{n}.jsonl", cases))
        )
    result = cli("eval", *files, "--by", "team")
    assert result.status == (0 if status == 200 else 3)
    assert result.out.partition("Per 1,000")[2].count("0/2" if status == 200 else "2/2") == 4


def test_results_are_written_and_read_back_as_the_same_cases(provider, cli):
    texts = ["=cmd()", "-1+2", "'@x", 'a;=b,"c"\r\nd', " é\t"]
    context = [{"role": "user", "content": "Hi"}]
    cases = [
        {"input": text, "expected": ["rude"] * (n % 2), "context": context}
        for n, text in enumerate(texts)
    ]
    file = write_definition(
        "r.yaml", RULES, cases=write_cases("c.jsonl", [*cases, {"input": "new"}])
    )
    printed = cli("eval", file, "--json", "-o", "r.json", "-o", "r.jsonl", "-o", "r.csv").json
    assert json.loads(Path("r.json").read_text()) == printed
    original, *copies = (
        [(c.id, c.text, c.expected, c.context) for c in load_cases(faircall.load(file), name)]
        for name in ("c.jsonl", "r.jsonl", "r.csv")
    )
    assert copies == [original, original]


def test_an_output_never_replaces_the_cases(provider, cli):
    file = write_definition("t.yaml", TOPIC, cases=write_cases("c.jsonl", CASES))
    assert (cli("eval", file, "--out", "c.jsonl").status, provider.requests) == (2, [])


def test_a_field_with_too_many_values_is_refused_before_any_call(cli, provider):
    write_cases("cases.jsonl", [{"input": f"text {n}", "user": f"u{n}"} for n in range(201)])
    result = cli(
        "eval", write_definition("d.yaml", JUDGE), "--cases", "cases.jsonl", "--by", "user"
    )
    assert (result.status, "too many" in result.err, provider.requests) == (2, True, [])
