"""What one caller learns about a model holds for every other caller in the process.

A limiter outlives its test and ports are reused, so tests that slow one name a model of their own.
"""

import asyncio

import pytest

import faircall
from tests.samples import JUDGE, MODEL, RULES

CLEAN = {"rude": False, "leak": False}


def cases(count):
    return [{"input": f"case {n}"} for n in range(count)]


def guard(timeout, model):
    return faircall.Guard(RULES | {"model": model, "guard": {"timeout": timeout}})


def check_at_once(guard, count):
    async def main():
        return await asyncio.gather(*(guard.acheck(f"text {n}") for n in range(count)))

    return asyncio.run(main())


def test_a_limit_that_a_decision_learns_holds_for_a_run_and_an_async_guard(provider):
    spent = {"limit": 1, "remaining": 0, "reset": "60s"}
    provider.always(headers={f"x-ratelimit-{k}-requests": v for k, v in spent.items()})
    judge = faircall.load(JUDGE | {"model": "azure/slowed"})
    judge.decide("x")
    faircall.evaluate(judge, cases(1), concurrency=8)  # Takes the only turn for a long while.
    [check] = check_at_once(guard(0.2, "azure/slowed"), 1)
    assert (check.allowed, len(provider.requests)) == (False, 2)


def test_429s_on_one_event_loop_pause_another_but_not_another_model(provider):
    provider.always(status=429, headers={"retry-after": "100"})
    check_at_once(guard(1, "azure/paused"), 8)
    provider.always(json=CLEAN)
    assert (guard(0.2, "azure/paused").check("x").allowed, len(provider.requests)) == (False, 8)
    assert guard(30, "azure/ours").check("x").allowed


def test_a_rejected_parameter_is_learned_once(provider):
    provider.refuse("max_completion_tokens")
    provider.always(json=CLEAN)
    rules = faircall.load(RULES | {"model": "azure/ours"})
    rules.decide("x")
    faircall.evaluate(rules, cases(1), concurrency=8)
    guard(30, "azure/ours").check("y")
    assert ["max_tokens" in seen.body for seen in provider.requests] == [False, True, True, True]


def test_each_caller_keeps_its_own_concurrency(provider):
    provider.always(json=CLEAN, delay=0.2)
    model = "ollama/qwen3:8b"  # Starts with 4 at once.
    faircall.evaluate(faircall.load(RULES | {"model": model}), cases(4), concurrency=2)
    assert provider.peak == 2
    check_at_once(guard(30, model), 12)
    assert provider.peak == 12


@pytest.mark.parametrize(
    ("name", "status", "message", "kind"),
    [
        (MODEL, 400, "This model's maximum context length is 8192 tokens.", "too_long"),
        (MODEL, 429, "Request too large for this model.", "too_long"),
        ("anthropic/claude-haiku-5-5", 400, "prompt is too long", "too_long"),
        ("azure/ours", 413, "No.", "too_long"),
        ("azure/ours", 400, "ResponsibleAIPolicyViolation", "refusal"),
        ("openrouter/a/b", 400, "a/b is not a valid model ID", "unknown_model"),
        (MODEL, 400, "Bad request.", "rejected"),
    ],
)
def test_an_error_gets_its_kind_and_no_retry(provider, name, status, message, kind):
    provider.always(status=status, error={"message": message})
    with pytest.raises(faircall.DecisionError) as caught:
        faircall.load(JUDGE | {"model": name}).decide("x")
    assert (caught.value.kind, len(provider.requests)) == (kind, 1)
