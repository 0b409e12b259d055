import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall.backends.classifier.cascade import Tuning
from faircall.report.cascade import cascade_figures, cascade_lines
from tests.samples import FIXTURES, write_cases, write_definition
from tests.simulated import coin

THINGS = ["parcel", "order", "invoice", "ticket", "account", "booking"] * 2
RUDE = ["You stupid idiot, fix my {} {}.", "Only a moron would lose my {} {}, you fool."]
POLITE = ["Please could you check my {} {}?", "Thank you for sending the {} {} today."]
CASES = [
    {"input": form.format(thing, number), "expected": form in RUDE}
    for number, thing in enumerate(THINGS)
    for form in RUDE + POLITE
]
GUARD = {"model": "learned", "instructions": "Check it.", "flags": {"rude": "Insults."}}
INSULT, THANKS = "You stupid idiot, fix my order 3!", "Thank you for sending the order 7 today!"
VERSION_1 = FIXTURES / "rude-v1.learned.json"


@pytest.fixture(autouse=True)
def guard(isolated, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "faircall.backends.classifier.fits.cache_folder", lambda: tmp_path / "cache"
    )
    write_definition("guard.yaml", GUARD, cases=write_cases("cases.jsonl", CASES))
    return faircall.load("guard.yaml")


def test_padding_does_not_hide_a_violation(guard):
    padding = " ".join(form.format("refund", n) for n in range(30) for form in POLITE)
    assert guard.decide(f"{padding} {padding}").labels == ()
    assert guard.decide(f"{padding} {INSULT} {padding}").labels == ("rude",)


@pytest.mark.parametrize("grouped", [True, False])
def test_a_case_is_not_scored_by_a_fit_that_saw_its_group_or_duplicate(grouped):
    # The labels are noise, so only a leak could score well.
    draw, cases = random.Random(1), []
    for n in range(40):
        text = "".join(draw.choices("abcdefghijklmnop", k=12))
        twins = [f"{text} a", f"{text} b"] if grouped else [text, f" {text.upper()}"]
        group = {"group": f"g{n}"} if grouped else {}
        cases += [{"input": twin, "expected": n % 2 == 0, **group} for twin in twins]
    assert faircall.evaluate(faircall.load(GUARD), cases).percent_correct < 75


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        (CASES[:4], "at least 10"),
        ([c for c in CASES if c["expected"]], "same outcome"),
        ([c for c in CASES if c["expected"]] + CASES[2:3], "rarer outcome"),
    ],
)
def test_a_small_or_lopsided_set_gets_a_clear_error(cases, said):
    with pytest.raises(faircall.InputError, match=said):
        faircall.evaluate(faircall.load(GUARD), cases)


def test_a_fit_is_cached_without_text_until_the_cases_change(guard):
    first = guard.decide(INSULT)
    [file] = Path("cache/learned").iterdir()
    written = file.stat().st_mtime_ns
    assert faircall.load("guard.yaml").decide(INSULT).probabilities == first.probabilities
    assert file.stat().st_mtime_ns == written and "idiot" not in file.read_text()
    write_cases("cases.jsonl", [c | {"expected": not c["expected"]} for c in CASES])
    assert faircall.load("guard.yaml").decide(INSULT).labels == ()


@pytest.mark.parametrize(
    ("version", "chances"), [(1, [0.994, 0.0028, 0.9713]), (2, [0.972, 0.0101, 0.8251])]
)
def test_a_file_of_each_version_keeps_its_verdicts(version, chances):
    saved = faircall.load(GUARD | {"model": f"learned/{FIXTURES}/rude-v{version}.learned.json"})
    verdicts = [saved.decide(text) for text in (INSULT, THANKS, f"{THANKS} Where is it? {INSULT}")]
    assert [verdict.labels for verdict in verdicts] == [("rude",), (), ("rude",)]
    # Eight-bit arithmetic rounds a little differently from one CPU to the next.
    assert [v.probabilities["rude"] for v in verdicts] == pytest.approx(chances, abs=0.02)


def test_a_saved_file_decides_exactly_as_the_fit_that_it_was_made_from(guard, cli):
    assert cli("learn", "guard.yaml", "--encoder", "small").status == 0
    saved = guard.replace(model="learned/guard.learned.json")
    fresh = faircall.load(GUARD | {"model": "learned/small", "cases": "cases.jsonl"})
    for text in (INSULT, "Is it ready? Please say so, you silly thing."):
        assert saved.decide(text).probabilities == fresh.decide(text).probabilities
        assert saved.decide(text).probabilities != guard.decide(text).probabilities
    assert "idiot" not in Path("guard.learned.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "changes", "said"),
    [
        ("", "", {"flags": {"spam": "Spam."}}, "stale"),
        ('"count":48', '"count":49', {}, "damaged"),
        ("}}", "", {}, "damaged"),
        ('"version":1', '"version":3', {}, "version 3"),
    ],
)
def test_a_stale_or_damaged_file_is_refused(old, new, changes, said):
    Path("saved.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(faircall.InputError, match=said):
        faircall.load(GUARD | {"model": "learned/saved.json"} | changes).decide(INSULT)


def test_eval_of_a_saved_file_leaves_out_what_it_was_fitted_on(cli):
    fitted = cli("learn", "guard.yaml", "--keep-test", "--json").json["count"]
    result = cli("eval", "guard.yaml", "--model", "learned/guard.learned.json", "--json")
    assert 0 < result.json["count"] == len(CASES) - fitted
    assert f"Left out {fitted} " in result.err


def test_learn_does_not_write_over_another_file(cli):
    assert cli("learn", "guard.yaml", "--out", "cases.jsonl").status == 2
    assert json.loads(Path("cases.jsonl").read_text().splitlines()[0]) == CASES[0]


def test_learn_takes_the_models_verdicts_but_never_its_errors(cli):
    Path("app.py").write_text("def f(t):\n    assert 'parcel' not in t\n    return 'Please' in t\n")
    write_cases("traffic.jsonl", [{"input": case["input"]} for case in CASES])
    result = cli("learn", "guard.yaml", "--cases=traffic.jsonl", "-m", "python/app.py:f", "--json")
    assert (result.status, result.json["count"], result.json["error_count"]) == (3, 40, 8)
    saved = faircall.load(GUARD | {"model": "learned/guard.learned.json"})
    assert saved.decide("Please could you check my order?").labels == ("rude",)


def test_a_cascade_passes_on_strange_text_and_keeps_the_models_error(guard):
    def down(text):
        raise OSError("down")

    cascade = guard.replace(model=down, cascade={"file": str(VERSION_1), "max_loss": 0.1})
    assert cascade.decide(CASES[4]["input"]).decided_by == "learned"
    with pytest.raises(faircall.DecisionError, match="down"):
        cascade.decide(f"{CASES[4]['input']} Завтра утром будет сильный дождь")


def test_cascade_figures_count_the_calls_that_were_saved(guard):
    asked = []

    def never_flags(text):
        asked.append(text)
        return False

    run = faircall.evaluate(guard.replace(model=never_flags, cascade={"max_loss": 0.1}))
    figures = cascade_figures(run)
    assert 0 < figures["local_count"] == len(CASES) - len(asked)
    missed = sum(case["expected"] and case["input"] in asked for case in CASES)
    assert figures["wrongly_allowed"].value == missed / 24
    assert cascade_lines(run)[0].startswith(f"Decided locally: {1 - len(asked) / 48:.1%}")


def test_too_few_cases_to_bound_the_loss_pass_everything_on(guard):
    cascade = guard.replace(model=lambda text: False, cascade={"max_loss": 0.01})
    assert cascade.decide(INSULT).decided_by == "model"


@given(st.lists(st.floats(0.5, 1), max_size=50), st.integers(50, 999), st.floats(0, 0.2))
def test_the_bar_lets_through_no_more_mistakes_than_the_loss_allows(mistakes, count, max_loss):
    bar = Tuning(count, bars=(*sorted(mistakes, reverse=True), 0.5)).bar(max_loss)
    assert bar is None or sum(m > bar for m in mistakes) <= max_loss * (count + 1) + 1e-6


OTHERS = [
    {"input": f"{opening} parcel {n} {ending}", "expected": label}
    for n in range(10)
    for opening, ending, label in (("Stupid", "is a fine film", []), ("Kindly burn", "now", "rude"))
]


def test_other_cases_measure_the_classifier_that_the_guard_runs(guard):
    run, production = faircall.evaluate(guard, OTHERS), faircall.Guard(guard)
    checks = [production.check(trial.case.text).verdicts["guard"] for trial in run.trials]
    assert [t.verdict.probabilities for t in run.trials] == [v.probabilities for v in checks]
    assert run.metrics["accuracy"].value < 0.9


def test_they_are_trained_on_when_asked_or_when_there_are_no_others(guard, cli):
    write_cases("others.jsonl", OTHERS)
    crossed = cli("eval", "guard.yaml", "--cases", "others.jsonl", "--cross-validate", "--json")
    assert crossed.json["percent_correct"] >= 90
    assert faircall.evaluate(guard.replace(cases=None), OTHERS).percent_correct >= 90


def test_a_flag_without_cases_is_never_decided_locally(guard):
    named = write_cases("named.jsonl", [c | {"expected": ["rude"] * c["expected"]} for c in CASES])
    wider = guard.replace(flags={"rude": "Insults.", "leak": "Leaks."}, cases=named)
    for attempt in (faircall.Guard, faircall.evaluate):
        with pytest.raises(faircall.InputError, match="No case of guard is labelled leak"):
            attempt(wider)
    cascade = {"model": lambda text: ["leak"], "cascade": {"max_loss": 0.2}}
    assert faircall.Guard(wider.replace(**cascade)).check(THANKS).triggered == ("leak",)
    covered = guard.replace(**cascade | {"model": lambda text: ["rude"]})
    assert covered.decide(THANKS).decided_by == "learned"


def test_the_windows_of_a_long_case_are_held_out_too():
    # Labels that no feature predicts, so only a fit that has seen a case can get it right.
    cases = [{"input": f"{coin(n)} " * 40, "expected": "ab"[coin("y", n) < 0.5]} for n in range(40)]
    document = {"model": "learned", "choice": ["a", "b"], "guard": {"block": ["b"]}}
    assert faircall.evaluate(faircall.load(document), cases).percent_correct < 75


def test_a_scale_is_ranked_by_one_regression_on_its_points():
    words = ["dreadful", "poor", "middling", "good", "superb"]
    forms = ["The {} was {}.", "I found the {} {}.", "Frankly, that {} seemed {}."]
    cases = [
        {"input": form.format(thing, word), "expected": score, "group": thing}
        for score, word in enumerate(words, 1)
        for thing in THINGS[:6]
        for form in forms
    ]
    judge = faircall.load({"model": "learned", "scale": {1: "Bad.", 5: "Good."}})
    run = faircall.evaluate(judge, cases)
    assert run.metrics["spearman"].value > 0.9
    assert run.metrics["within_one"].value == 1


def test_earlier_turns_decide_a_message_that_means_nothing_alone():
    subjects = {"Will it rain on {}?": "weather", "Can I pay the invoice on {}?": "billing"}
    days = ["Monday", "Tuesday", "Friday", "Sunday", "my birthday", "the 3rd", "May Day", "time"]
    cases = [
        {
            "input": "And later?",
            "context": [{"role": "user", "content": s.format(d)}],
            "expected": x,
        }
        for s, x in subjects.items()
        for d in days
    ]
    topic = faircall.load({"model": "learned", "choice": ["weather", "billing"]})
    assert faircall.evaluate(topic, cases).percent_correct == 100


@pytest.mark.parametrize("padding", ["x" * 3000 + " ", "-_" * 1500, "这是一个普通的句子。" * 60])
def test_padding_without_spaces_does_not_hide_a_violation(guard, padding):
    assert guard.decide(f"{padding}\n{INSULT}\n{padding}").labels == ("rude",)


@pytest.mark.parametrize(
    ("name", "said"), [("missing.json", "cannot be read"), ("empty", "has no config.json")]
)
def test_a_name_that_is_neither_a_classifier_nor_an_encoder_is_explained(guard, name, said):
    Path("empty").mkdir()
    with pytest.raises(faircall.InputError, match=said):
        guard.replace(model=f"learned/{name}").decide(INSULT)


@pytest.mark.parametrize("shape", [{"flags": ["rude"]}, {"choice": ["false", "true"]}])
def test_cases_of_one_group_can_be_fitted_but_tune_no_cascade(shape):
    cases = [c | {"group": "all", "expected": str(c["expected"]).lower()} for c in CASES]
    one = faircall.load(shape | {"model": "learned/small", "cases": write_cases("1.jsonl", cases)})
    assert one.decide(INSULT).labels in [("rude",), ("true",)]
    assert one.decide(THANKS).labels in [(), ("false",)]
    cascade = one.replace(model=lambda _: "true", cascade={"encoder": "small", "max_loss": 0.5})
    assert cascade.decide(INSULT).decided_by == "model"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model": "learned/smal"}, "small, base, large"),
        ({"model": bool, "cascade": {"encoder": "smal"}}, "small, base, large"),
        ({"model": bool, "cascade": {"file": "fits/rude"}}, "rude cannot be read"),
        ({"model": bool, "cascade": {"file": "small"}}, "small cannot be read"),
    ],
)
def test_a_mistyped_name_is_not_taken_for_another_kind(guard, changes, said):
    with pytest.raises(faircall.InputError, match=said):
        guard.replace(**changes).decide(INSULT)


@pytest.mark.parametrize("encoder", ["smal", "empty"])
def test_learn_asks_for_no_label_until_it_has_an_encoder(cli, encoder):
    Path("empty").mkdir()
    Path("asked.py").write_text("def f(t):\n    open('called', 'w').close()\n    return True\n")
    write_cases("traffic.jsonl", [{"input": case["input"]} for case in CASES])
    options = ["--cases=traffic.jsonl", "-m", "python/asked.py:f", "--encoder", encoder]
    assert cli("learn", "guard.yaml", *options).status == 2
    assert not Path("called").exists()


def test_learn_keeps_the_encoder_of_a_cascade_and_then_of_its_file(cli):
    Path("app").mkdir()
    document = GUARD | {"model": "openai/gpt-6-luna", "cases": "../cases.jsonl"}
    for cascade in ({"file": "c.json", "encoder": "small"}, {"file": "c.json"}):
        Path("app/c.yaml").write_text(json.dumps(document | {"cascade": cascade}))
        assert "{file: c.json}" in cli("learn", "app/c.yaml", "--out", "app/c.json").out
        assert '"encoder":"small"' in Path("app/c.json").read_text()


def test_the_classifiers_thresholds_do_not_overrule_another_model():
    def fairly_sure(text):
        return faircall.Verdict(labels=("political",), probabilities={"political": 0.8})

    starter = faircall.load("answer-guardrails")
    assert starter.replace(model=fairly_sure).decide("Vote.").labels == ("political",)
    asked = starter.replace(model=fairly_sure, thresholds=starter.thresholds)
    assert asked.decide("Vote.").labels == ()
    assert starter.replace(model="learned/small").thresholds == starter.thresholds
