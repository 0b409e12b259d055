import json
from collections import Counter

import pytest

import faircall
from faircall.evaluation import batch_submitter
from faircall.providers.anthropic import AnthropicBatches
from faircall.providers.openai import OpenAIBatches
from tests.fake import Answer, Provider
from tests.fake.batches import Batches
from tests.numbered import cases, number, rightly, start, until, write_job
from tests.samples import JUDGE, MODEL, SEARCH

CLAUDE = "anthropic/claude-haiku-5-5"
both = pytest.mark.parametrize("model", [MODEL, CLAUDE])


@pytest.fixture
def batches():
    return Batches()


@pytest.fixture(autouse=True)
def provider(batches, monkeypatch):
    monkeypatch.setattr(batch_submitter, "GRACE", 0.0)
    with Provider(routes=batches) as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        fake.respond(rightly)
        yield fake
    assert fake.rejected == []


def evaluate(model, count, **options):
    judge = faircall.load(JUDGE | {"model": model})
    return faircall.evaluate(judge, cases(count), **{"batch": True, "store": "store"} | options)


@pytest.mark.parametrize("model", [MODEL, CLAUDE, {"name": MODEL, "api": "responses"}])
def test_a_batch_gives_the_same_verdicts_at_half_the_price(provider, batches, model):
    provider.respond(lambda seen: Answer(json=rightly(seen), usage=(1000, 100)))
    run = evaluate(model, 12)
    assert [trial.verdict.score for trial in run.trials] == [n % 5 + 1 for n in range(12)]
    assert (batches.sizes, provider.peak, run.header.calls) == ([12], 0, 12)
    assert run.header.cost == pytest.approx(12 * (1000 * 0.10 + 100 * 0.50) / 1e6 / 2)
    assert evaluate(model, 12, batch=False).totals.cached == 12


@both
@pytest.mark.parametrize(("most", "largest"), [(4, 10**6), (100, 4000)])
def test_batches_are_split_at_the_limits(batches, monkeypatch, model, most, largest):
    for api in (OpenAIBatches, AnthropicBatches):
        monkeypatch.setattr(api, "MOST_REQUESTS", most)
        monkeypatch.setattr(api, "MOST_BYTES", largest)
    batches.limits = dict.fromkeys(batches.limits, (most, largest))
    assert evaluate(model, 10).exact_match_count == 10
    assert sum(batches.sizes) == 10
    first = batches.created[0]
    assert len(first.bodies) == most or first.size * (1 + 1 / len(first.bodies)) > largest - 20


@both
def test_what_failed_expired_or_could_not_be_read_is_sent_again(provider, batches, model):
    def first():
        return len(batches.created) == 1

    faults = {2: Answer(status=500), 3: Answer("Four stars!"), 4: Answer(ending="length")}
    provider.respond(lambda seen: (first() and faults.get(number(seen.text))) or rightly(seen))
    batches.fate = lambda body: first() and {0: "expired", 1: "missing"}.get(number(body))
    batches.failing_polls = 1
    run = evaluate(model, 8)
    assert (run.exact_match_count, batches.sizes, run.header.calls) == (8, [8, 5], 10)


@both
def test_a_lasting_failure_is_that_cases_error_until_the_next_run(provider, batches, model):
    faults = {0: Answer(status=500), 1: Answer(status=400), 2: Answer("Four stars!")}
    provider.respond(lambda seen: faults.get(number(seen.text)) or rightly(seen))
    batches.fate = lambda body: "cancelled" if number(body) == 3 else None
    run = evaluate(model, 5)
    assert [t.error.kind for t in run.errors] == ["server", "rejected", "unreadable", "rejected"]
    assert batches.sizes == [5, 2, 2]
    faults.clear()
    assert evaluate(model, 5).exact_match_count == 4
    assert batches.sizes[3:] == [4]


def test_a_batch_cannot_meet_a_requirement_on_latency(cli):
    command = ("eval", write_job(3, require={"max_latency": "<= 1"}), "--batch")
    assert cli(*command, "--out", "a.html", "--out", "a.md", "--out", "a.xml").status == 1
    assert cli(*command, "--json").json["average_latency"] is None


def test_repeats_are_separate_samples_and_no_cache_asks_anew(batches):
    assert evaluate(MODEL, 2, repeat=3).exact_match_count == 6
    assert evaluate(MODEL, 2, cache=False).exact_match_count == 2
    assert batches.sizes == [6, 2]


def test_a_second_stage_goes_into_a_second_batch(provider, batches):
    provider.respond(lambda seen: Answer() if seen.schema else "Which town?")
    asked = [{"input": f"Weather {n}?", "expected": "ask"} for n in range(3)]
    run = faircall.evaluate(faircall.load(SEARCH), asked, batch=True, store="store")
    assert (batches.sizes, run.header.calls, run.error_count) == ([3, 3], 6, 0)


def test_a_rejected_parameter_is_dropped(provider, batches):
    provider.refuse("logprobs")
    run = evaluate(MODEL, 3)
    assert (run.exact_match_count, batches.sizes) == (3, [3, 3])
    assert any("logprobs" in note for note in run.notes)


def test_a_full_queue_makes_batches_smaller(batches):
    batches.queue_limit = 3
    assert evaluate(MODEL, 9).exact_match_count == 9
    assert batches.sizes[:3] == [9, 4, 2]


@both
@pytest.mark.parametrize("fault", ["unconfirmed", 500, 429])
def test_a_failed_submission_ends_as_exactly_one_batch(batches, model, fault):
    evaluate(model, 3, store="other")  # Of the same size, and not to be mistaken for it.
    batches.faults = [fault]
    assert evaluate(model, 3).exact_match_count == 3
    assert batches.sizes == [3, 3]


@pytest.mark.parametrize(("model", "faults"), [(MODEL, []), (MODEL, ["hang"]), (CLAUDE, ["hang"])])
def test_a_killed_run_picks_its_batch_up(batches, cli, model, faults):
    command = ("eval", write_job(6, model=model), "--batch", "--json")
    batches.held, batches.faults = True, list(faults)
    with start(*command) as process:
        until(lambda: batches.created and (faults or batches.created[0].polls))
        process.kill()
    batches.held = False
    result = cli(*command)
    assert (result.status, result.json["exact_match_count"], batches.sizes) == (0, 6, [6])


def test_one_job_run_twice_at_once_is_sent_once(batches, cli):
    judge = write_job(4)
    assert cli("eval", judge, judge, "--batch").status == 0
    assert batches.sizes == [4]


def test_the_cost_limit_holds(provider):
    provider.respond(lambda seen: Answer(json=rightly(seen), usage=(1000, 500)))
    run = evaluate(MODEL, 30, max_cost=0.001)
    assert run.header.cost == pytest.approx(len(provider.requests) * 0.000175)
    assert 0.001 - 0.0003 < run.header.cost <= 0.001
    assert run.exact_match_count == len(provider.requests)
    assert "$0.001" in run.header.stopped


def test_jobs_share_a_cost_limit(provider, cli):
    provider.respond(lambda seen: Answer(json=rightly(seen), usage=(1000, 500)))
    models = ("--model", MODEL, "--model", CLAUDE)
    assert cli("eval", write_job(10), *models, "--batch", "--max-cost", 0.001).status == 3
    assert 0.001 - 0.0003 < len(provider.requests) * 0.000175 <= 0.001


@both
def test_a_bad_key_stops_the_run_with_one_message(monkeypatch, model):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "sk-wrong")
    run = evaluate(model, 5)
    assert Counter(trial.error.kind for trial in run.trials) == {"auth": 1, "not_run": 4}


@pytest.mark.parametrize("model", ["ollama/small", "learned"])
def test_a_model_without_a_batch_api_is_refused(cli, model):
    result = cli("eval", write_job(3), "--batch", "--model", model)
    assert (result.status, "has no batch API" in result.err) == (2, True)


def test_batches_need_a_store():
    with pytest.raises(faircall.InputError, match="need a store"):
        evaluate(MODEL, 1, store=None)


def test_the_official_sdks_read_the_fake(provider, batches):
    import anthropic
    import openai

    evaluate(MODEL, 2)
    evaluate(CLAUDE, 2)
    with openai.OpenAI(_strict_response_validation=True) as client:
        file = client.files.create(file=("a.jsonl", batches.files["file-0"]), purpose="batch")
        made = client.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
        )
        assert [batch.id for batch in client.batches.list()] == [made.id, "batch_0"]
        lines = client.files.content(client.batches.retrieve(made.id).output_file_id).iter_lines()
        assert [json.loads(line)["response"]["status_code"] for line in lines] == [200, 200]
    with anthropic.Anthropic(_strict_response_validation=True) as client:
        (batch,) = client.messages.batches.list()
        results = client.messages.batches.results(batch.id)
        assert [each.result.type for each in results] == ["succeeded"] * 2
