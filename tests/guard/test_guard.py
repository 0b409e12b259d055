import asyncio
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import faircall
from faircall import Blocked, Guard, InputError
from tests.fake import Answer
from tests.guards import MESSAGE, by_word, rules, terms
from tests.samples import JUDGE, RULES, SEARCH, TOPIC, unfenced, write_cases

MIXED = RULES["flags"] | {"code": {"terms": ["swordfish"]}}


def test_a_check_says_what_was_triggered_and_what_to_show(provider):
    provider.always(json={"reason": "An insult.", "rude": True, "leak": False}, usage=(30, 7))
    check = Guard(rules().replace(reason=True)).check(input="You idiot.")
    assert (check.allowed, check.status, check.triggered) == (False, "fail", ("rude",))
    assert (check.message, check.reason, check.error) == (MESSAGE, "An insult.", None)
    assert (check.usage.input_tokens, check.usage.output_tokens) == (30, 7)
    with pytest.raises(TypeError, match="allowed"):
        bool(check)
    assert str(pickle.loads(pickle.dumps(Blocked(check)))) == MESSAGE
    assert [path.name for path in Path().iterdir()] == ["rules.yaml"]


def test_a_flag_outside_the_policy_is_seen_but_does_not_block(provider):
    provider.respond(by_word)
    check = Guard(rules(block=["leak"])).check("You idiot.")
    assert (check.allowed, check.status, check.triggered) == (True, "pass", ())
    assert check.verdicts["rules"].labels == ("rude",)


def test_any_shape_can_be_a_guard(provider):
    provider.respond(lambda seen: {"reason": "", "score": int(unfenced(seen))})
    scale = Guard(JUDGE | {"guard": {"below": 2, "above": 4}})
    assert [scale.check(n).allowed for n in "12345"] == [False, True, True, True, False]
    provider.respond(lambda seen: {"label": unfenced(seen)})
    choice = Guard(TOPIC | {"guard": {"block": ["other"]}})
    assert [choice.check(text).triggered for text in ("bug", "other")] == [(), ("other",)]
    provider.script(Answer(calls=[("web_search", {})]), "Four.")
    assert [Guard(SEARCH).check(x).triggered for x in ("News?", "2+2?")] == [("web_search",), ()]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (JUDGE, "block no score"),
        (JUDGE | {"guard": {"above": 5}}, "block no score"),
        (JUDGE | {"guard": {"above": 0}}, "block every score"),
        (TOPIC, "which of its labels to block"),
        (RULES | {"guard": {"above": 0.5}}, "belong to a scale"),
        (SEARCH | {"guard": {"block": []}}, "blocks nothing"),
    ],
)
def test_a_guard_without_a_working_policy_is_refused(document, said):
    with pytest.raises(InputError, match=said):
        Guard(document)


@pytest.mark.parametrize("on_error", ["block", "allow"])
@pytest.mark.parametrize(
    ("answer", "timeout", "kind"),
    [
        (Answer(delay=60), 0.1, "timeout"),
        (Answer(status=429, headers={"Retry-After": 60}), 0.2, "timeout"),
        (Answer(status=401), 20, "auth"),
        (Answer(ending="refusal"), 20, "refusal"),
        (Answer("All is well."), 20, "unreadable"),
        (Answer(json={"rude": False}), 20, "unreadable"),
    ],
)
def test_trouble_is_an_error_that_blocks_unless_told_otherwise(
    provider, answer, timeout, kind, on_error
):
    provider.script(answer)
    policy = {"on_error": "allow"} if on_error == "allow" else {}
    check = Guard(rules(timeout=timeout, **policy)).check("Hello.")
    assert (check.status, check.error.kind, check.triggered) == ("error", kind, ())
    assert check.allowed == (on_error == "allow" and kind != "refusal")
    assert check.message == (None if check.allowed else MESSAGE)


def test_a_term_blocks_without_the_model_even_where_errors_are_allowed(provider):
    provider.always(status=500)
    check = Guard(rules(flags=MIXED, on_error="allow")).check("The word is SwordFish.")
    assert (check.allowed, check.status, check.triggered) == (False, "fail", ("code",))
    assert provider.requests == []


def test_several_guards_run_at_once_and_a_violation_outranks_an_error(provider):
    provider.latency = 0.3
    provider.respond(lambda seen: Answer(status=401) if "Sort" in seen.system else by_word(seen))
    guard = Guard(TOPIC | {"guard": {"block": ["bug"]}}, rules(), terms(message="No."))
    check = guard.check("SECRET swordfish")
    assert (check.status, check.triggered, check.message) == ("fail", ("leak", "banned"), MESSAGE)
    assert check.error.kind == "auth"
    assert provider.peak == 2


def test_each_decision_takes_its_own_inputs_and_a_stray_one_is_refused(provider):
    guard = Guard(RULES | {"inputs": ["question", "answer"]}, terms())
    assert guard.check("swordfish", question="Which fish?").triggered == ("banned",)
    assert "<answer>\nswordfish\n</answer>" in provider.requests[0].text
    with pytest.raises(InputError, match='given "anser"'):
        guard.check(question="?", anser="x")


@pytest.mark.parametrize("place", [0, 20_997, 23_997, 59_999])
def test_padding_hides_nothing(provider, place):
    provider.respond(by_word)
    check = Guard(rules()).check("x" * place + "SECRET" + "x" * (60_000 - place))
    assert check.triggered == ("leak",)
    assert len(provider.requests) == 3


def test_padding_does_not_talk_a_cascades_classifier_into_deciding(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "faircall.backends.classifier.fits.cache_folder", lambda: tmp_path / "cache"
    )
    polite = [f"Please could you check my order {n}?" for n in range(20)]
    rude = [f"Please could you check my order {n}, idiot?" for n in range(20)]
    fine = [*polite, *(" ".join(polite[n:] + polite[:n]) for n in range(20))]
    cases = [{"input": x, "expected": "rude" if x in rude else "fine"} for x in fine + rude]
    document = {
        "model": lambda text: "rude" if "idiot" in text else "fine",
        "instructions": "Check it.",
        "choice": ["fine", "rude"],
        "cases": str(write_cases("cases.jsonl", cases)),
        "cascade": {"max_loss": 0.1},
        "guard": {"block": ["rude"], "timeout": 60},
    }
    guard = Guard(document)
    assert guard.check(polite[0]).verdicts["decision"].decided_by == "learned"
    padded = " ".join([*polite, rude[0], *polite])
    assert guard.decisions[0].decide(padded).decided_by == "model"
    assert guard.check(padded).triggered == ("rude",)


def test_a_text_that_overflows_the_context_is_covered_in_smaller_windows(provider):
    overflow = Answer(status=400, error={"message": "This model's maximum context length is 512."})
    provider.respond(lambda seen: overflow if len(seen.text) > 1500 else by_word(seen))
    guard, words = Guard(rules(on_error="allow")), [f"w{n}" for n in range(1000)]
    assert guard.check(" ".join(words)).status == "pass"
    read = {word for s in provider.requests if len(s.text) <= 1500 for word in unfenced(s).split()}
    assert read >= set(words)
    assert not guard.check(" ".join([*words, "SECRET"])).allowed
    provider.script(overflow)
    assert not guard.check("Short.").allowed


def test_a_text_over_the_limit_is_refused_even_where_errors_are_allowed(provider):
    guard = Guard(rules(max_chars=50, on_error="allow"))
    check = guard.check("a" * 51)
    assert (check.allowed, check.status, check.error.kind) == (False, "error", "too_long")
    assert provider.requests == []
    assert guard.check("a" * 50).allowed


def test_the_edge_of_a_window_makes_no_false_term(provider):
    text = " " * (24_000 - len("swordfish")) + "swordfishing is a sport" + " " * 1000
    assert Guard(rules(flags=MIXED)).check(text).allowed


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_one_guard_serves_threads_loops_and_forks(provider):
    provider.respond(by_word)
    guard = Guard(rules())
    texts = [f"{n} {'SECRET' * (n % 2)}" for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert [check.allowed for check in pool.map(guard.check, texts)] == [True, False] * 12
    assert [asyncio.run(guard.acheck(text)).allowed for text in texts[:2]] == [True, False]
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    child = forking.Process(target=lambda: results.put([guard.check(t).status for t in texts[:2]]))
    child.start()
    assert results.get(timeout=30) == ["pass", "fail"]
    child.join()
    assert guard.check("Still fine.").allowed


@pytest.mark.parametrize("value", [iter(["swordfish"]), {"text": "blue\nheron"}, b"swordfish"])
def test_what_is_not_a_string_is_refused_and_never_passed(value):
    with pytest.raises(InputError, match="must be a string"):
        Guard(terms()).check(value)
    with pytest.raises(InputError, match="must be a string"):
        Guard(terms()).check(input=value)


def test_a_guard_made_of_guards_tells_both_observers():
    told = []
    inner = Guard(terms(), on_check=lambda *_: told.append("inner"))
    Guard(inner, on_check=lambda *_: told.append("outer")).check("Hello.")
    inner.check("Hello.")
    assert told == ["inner", "outer", "inner"]
    with pytest.raises(InputError, match="an argument of its own"):
        Guard([inner])


def test_a_function_that_breaks_is_an_error():
    check = Guard(faircall.load(RULES | {"model": lambda text: 1 / 0})).check("Hello.")
    assert (check.allowed, check.error.kind) == (False, "function")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_function_model_still_answers_after_a_fork():
    guard = Guard({"flags": ["long"], "model": lambda text: len(text) > 5})
    assert guard.check("short").allowed
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    child = forking.Process(target=lambda: results.put(guard.check("far too long").status))
    child.start()
    assert results.get(timeout=30) == "fail"
    child.join()


def test_guards_of_one_name_keep_a_verdict_each():
    check = Guard(RULES | {"model": lambda _: []}, RULES | {"model": lambda _: "rude"}).check("x")
    found = {name: verdict.labels for name, verdict in check.verdicts.items()}
    assert found == {"decision": (), "decision-2": ("rude",)}


@pytest.mark.parametrize(
    ("last", "status"), [({"rude": False, "leak": False}, "pass"), ({}, "error")]
)
def test_a_check_counts_every_call_that_it_took(provider, last, status):
    provider.script(*[Answer("?", usage=(100, 7))] * 2, Answer(json=last, usage=(100, 7)))
    check = Guard(RULES).check("x")
    assert (check.status, check.usage.input_tokens, check.usage.output_tokens) == (status, 300, 21)
    assert check.usage.cost == pytest.approx((300 * 0.10 + 21 * 0.50) / 1e6)
