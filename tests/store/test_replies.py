import time

import pytest

import faircall
from tests.fake import Answer
from tests.numbered import cases, number, rightly, write_job
from tests.samples import JUDGE

DAY = 24 * 3600


def answering_as(version, *, right=True):
    def respond(seen):
        score = rightly(seen)["score"] if right else (number(seen.text) + 2) % 5 + 1
        return Answer(json={"reason": "Because.", "score": score}, model=version)

    return respond


def evaluate(count, **options):
    return faircall.evaluate(faircall.load(JUDGE), cases(count), store=".faircall", **options)


@pytest.mark.parametrize(("days", "calls"), [(6.9, 0), (7.1, 5)])
def test_a_reply_expires_after_seven_days(provider, monkeypatch, days, calls):
    provider.respond(rightly)
    evaluate(5)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + days * DAY)
    assert evaluate(5).header.calls == calls


@pytest.mark.parametrize("concurrency", [1, None])
def test_one_reply_from_a_new_version_keeps_the_old_ones_out_of_that_run(provider, concurrency):
    provider.respond(answering_as("luna-january"))
    assert evaluate(20).percent_correct == 100
    provider.respond(answering_as("luna-february", right=False))
    run = evaluate(21, concurrency=concurrency)
    assert (run.count, run.percent_correct, run.header.calls) == (21, 0, 21)
    assert {trial.verdict.model_version for trial in run.trials} == {"luna-february"}
    assert "luna-january" in " ".join(run.notes)
    assert evaluate(21).header.calls == 0


def test_the_same_version_and_other_models_keep_their_replies(provider):
    provider.respond(answering_as("luna-january"))
    evaluate(5)
    provider.respond(answering_as("sol-january"))
    other = faircall.load(JUDGE).replace(model="openai/gpt-6-sol")
    faircall.evaluate(other, cases(5), store=".faircall")
    provider.respond(answering_as("luna-january"))
    assert evaluate(6).header.calls == 1


def test_a_router_that_answers_with_several_models_is_cached(provider):
    provider.respond(lambda seen: answering_as(f"model-{number(seen.text) % 3}")(seen))
    assert [evaluate(9).header.calls for _ in range(2)] == [9, 0]


def test_the_headline_counts_the_cached_verdicts(provider, cli):
    provider.respond(rightly)
    assert "from the cache" not in cli("eval", write_job(3)).out
    assert "5 cases, 3 from the cache" in cli("eval", write_job(5)).out.splitlines()[0]
