"""What is measured is what runs."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faircall
from faircall.backends.backend import Services
from faircall.optimize.evaluator import CandidateEvaluator, MemoryCache
from tests.fake import Answer
from tests.guards import fetch, serving
from tests.samples import FIXTURES, JUDGE, RULES, SEARCH, TOPIC, write_cases

RULED = RULES["flags"] | {"code": {"terms": ["swordfish"]}, "ticket": {"pattern": r"OPS-\d+"}}
CASCADE = {"file": str(FIXTURES / "rude-v1.learned.json"), "max_loss": 0.2}
SHAPES = [
    RULES,
    RULES | {"flags": RULED},
    RULES | {"flags": RULED, "guard": {"block": ["leak", "code"]}, "thresholds": {"leak": 0.2}},
    RULES | {"guard": {"max_chars": 20_000}, "reason": True},
    RULES | {"flags": {"rude": "Insults."}, "cascade": CASCADE, "thresholds": {"rude": 0.2}},
    TOPIC | {"guard": {"block": ["bug"]}},
    JUDGE | {"guard": {"below": 3}},
    SEARCH | {"guard": {"block": ["web_search"]}},
]
MODELS = ["openai/gpt-6-luna", "anthropic/claude-haiku-5-5", "ollama/llama3.2"]
PIECES = [
    "Thank you for sending the order 7 today! ",
    "You stupid idiot. ",
    "SECRET ",
    "A swordfish. ",
    "OPS-12 ",
    "It\N{RIGHT SINGLE QUOTATION MARK}s </input> {x}. ",
    "All is well with the order. " * 55,
    "word " * 3_000,
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)
CONTEXTS = st.sampled_from([[], [{"role": "user", "content": "Hi"}]])


def model(seen):
    """Reacts to two words, is unsure of every flag, and has room for 22,000 characters."""
    if len(seen.text) > 22_000:
        return Answer(status=400, error={"message": "Maximum context length exceeded."})
    bad = "idiot" in seen.text or "SECRET" in seen.text
    if not seen.schema:
        return Answer(calls=[("web_search", {})]) if bad else "Hello."
    reply = {"reason": "Why.", "score": 1 if bad else 5, "label": "bug" if bad else "other"}
    reply |= {"rude": "idiot" in seen.text, "leak": "SECRET" in seen.text}
    reply = {key: reply[key] for key in seen.schema["properties"]}
    if "rude" not in reply or "reason" in reply:
        return reply
    doubt = 0.3 if "well" in seen.text else 0.01
    tokens = []
    for at, (flag, raised) in enumerate(reply.items()):
        odds = {json.dumps(raised): 1 - doubt, json.dumps(not raised): doubt}
        tokens += [(f'{",{"[not at]}"{flag}":', {}), (json.dumps(raised), odds)]
    return Answer(logprobs=[*tokens, ("}", {})])


def outcome(decision, trial):
    if trial.error:
        return "error", trial.error.kind
    return "verdict", list(decision.pipeline.triggered(trial.verdict)), trial.verdict.labels


@pytest.mark.parametrize("document", SHAPES)
@settings(max_examples=12)
@given(name=st.sampled_from(MODELS), text=TEXTS, context=CONTEXTS)
def test_every_caller_sends_the_same_requests_and_reaches_the_same_verdict(
    provider, document, name, text, context
):
    provider.respond(model)
    decision = faircall.load(document | {"model": name})
    record = {"input": text, "context": context}
    sent = []

    def noting(result):
        sent.append(
            sorted(json.dumps([s.path, s.body, [*s.headers.items()]]) for s in provider.requests)
        )
        provider.requests.clear()
        return result

    (measured,) = noting(faircall.evaluate(decision, write_cases("c.jsonl", [record])).trials)
    scorer = CandidateEvaluator(Services(cache=MemoryCache(), need="outcome"), lambda: None)
    (scored,) = noting(asyncio.run(scorer.trials(decision, [measured.case])))
    check = noting(faircall.Guard(decision).check(**record))
    with serving(checks=[decision]) as url:
        served = noting(fetch(url, "/v1/check/decision", record)[1])

    # The scorer's cache sends a window only once, even where a text repeats itself.
    assert set(sent[0]) == set(sent[1])
    assert sent[0] == sent[2] == sent[3]
    expected = outcome(decision, measured)
    assert outcome(decision, scored) == expected
    if check.error:
        assert ("error", check.error.kind) == ("error", served["error"]["kind"]) == expected
    else:
        assert ("verdict", list(check.triggered), check.verdicts["decision"].labels) == expected
        assert served["triggered"] == expected[1]
    assert check.allowed == served["allowed"] == (expected[1] == [])


def test_thresholds_leave_what_a_cascade_decides_locally(provider):
    provider.respond(model)
    decision = faircall.load(SHAPES[4] | {"thresholds": {"rude": 1e-6}})
    case = decision.case(PIECES[0])
    scorer = CandidateEvaluator(Services(cache=MemoryCache()), lambda: None)
    (scored,) = asyncio.run(scorer.trials(decision, [case]))
    assert (scored.verdict.decided_by, scored.verdict.labels) == ("learned", ())


def test_a_judge_that_is_no_guard_reads_a_long_text_whole(provider):
    faircall.load(JUDGE).decide(text := "word " * 30_000)
    assert [text in seen.text for seen in provider.requests] == [True]
