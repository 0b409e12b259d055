"""Each provider's requests, against the strict fake."""

import json

import genai_prices
import pytest
from aiohttp import web

import faircall
from faircall.backends.registry import chat_model
from faircall.pipeline.prompts import request_for
from tests.fake import Answer
from tests.fake.openai_rules import check_mistral_turns
from tests.fake.server import Server
from tests.numbered import rightly, write_job
from tests.samples import JUDGE, MODEL, RULES, SEARCH, TOPIC

# The model, its vendor, and the API for an asked request and for one with tools.
MODELS = [
    ("openai/gpt-6-luna", "openai", "chat", "chat"),
    ("openai/gpt-6.1-terra", "openai", "chat", "chat"),
    ("openai/gpt-6.2-sol", "openai", "chat", "responses"),
    ("openai/gpt-6.3-astra", "openai", "chat", "responses"),
    ("openai/gpt-5.4-pro", "openai", "responses", "responses"),
    ("openai/gpt-5.2-chat-latest", "openai", "chat", "chat"),
    ("openai/gpt-5.1", "openai", "chat", "chat"),
    ("openai/gpt-4o-mini", "openai", "chat", "chat"),
    ("anthropic/claude-haiku-4-5", "anthropic", "messages", "messages"),
    ("anthropic/claude-haiku-5-5", "anthropic", "messages", "messages"),
    ("anthropic/claude-sonnet-5-6", "anthropic", "messages", "messages"),
    ("anthropic/claude-fable-5-2", "anthropic", "messages", "messages"),
    ("azure/gpt-6-luna", "azure", "chat", "chat"),
    ("azure/our-deployment", "azure", "chat", "chat"),
    ("openrouter/qwen/qwen3-32b", "openrouter", "chat", "chat"),
    ("ollama/qwen3:8b", "ollama", "ollama", "ollama"),
]
EXAMPLES = {"examples": [{"input": "an example", "expected": 2}]}


def on(document, name=MODEL, **settings):
    return faircall.load(document | {"model": {"name": name, **settings}})


@pytest.mark.parametrize(("name", "vendor", "asked", "observed"), MODELS)
def test_every_shape_is_accepted_first_time(provider, name, vendor, asked, observed):
    provider.script(
        {"reason": "Why.", "score": 2},
        {"label": "bug"},
        {"rude": True, "leak": False},
        Answer(calls=[("web_search", {"query": "q"})]),
    )
    documents = (JUDGE | EXAMPLES, TOPIC, RULES, SEARCH)
    labels = [on(document, name).decide("x").labels for document in documents]
    assert labels == [("2",), ("bug",), ("rude",), ("web_search",)]
    sent = [(seen.vendor, seen.api, seen.model) for seen in provider.requests]
    assert sent == [(vendor, api, name.partition("/")[2]) for api in [asked] * 3 + [observed]]


@pytest.mark.parametrize("name", [name for name, *_ in MODELS])
def test_a_function_can_carry_the_verdict(provider, name):
    provider.always(calls=[("verdict", {"reason": "Why.", "score": 2})])
    assert on(JUDGE, name, output="function").decide("x").score == 2
    [seen] = provider.requests
    assert (seen.tools, seen.format) == (["verdict"], None)


def test_a_server_without_structured_output_gets_a_function_then_only_the_prompt(provider):
    provider.always(json={"score": 2})
    judge = on(JUDGE, "my-model", base_url=f"{provider.url}/open/v1")
    provider.refuse("response_format")
    assert judge.decide("x").score == 2
    assert provider.requests[-1].forced["name"] == "verdict"
    provider.refuse("tools")
    assert judge.decide("x").score == 2
    assert not provider.requests[-1].tools and '"score"' in provider.requests[-1].system


def test_a_rejected_option_is_dropped_remembered_and_recorded(provider):
    provider.refuse("temperature", "logprobs", "max_completion_tokens")
    cases = [{"input": "a"}, {"input": "b"}]
    judge = on(JUDGE, "azure/private")
    run = faircall.evaluate(judge, cases[:1])
    assert run.error_count == 0 and "max_tokens" in provider.requests[-1].body
    assert sum("azure/private rejects" in note for note in run.notes) == 3
    judge.decide("b")
    assert len(provider.requests) == 4 + 1


def test_a_rejected_extra_body_key_is_an_error_not_an_endless_retry(provider):
    provider.refuse("temperature")
    with pytest.raises(faircall.DecisionError, match="temperature"):
        on(JUDGE, extra_body={"temperature": 1}).decide("x")
    assert len(provider.requests) == 1


def test_a_model_that_takes_no_effort_keeps_its_schema(provider):
    on(JUDGE, "anthropic/claude-haiku-4-5", reasoning_effort="low").decide("x")
    assert "output_config.effort" in provider.rejected.pop()
    assert list(provider.requests[-1].body["output_config"]) == ["format"]


def test_the_tools_under_test_are_never_dropped(provider):
    provider.refuse("tools")
    with pytest.raises(faircall.DecisionError):
        on(SEARCH, "azure/private").decide("x")


def test_effort_moves_tools_to_responses_and_leaves_temperature_out(provider):
    on(SEARCH, reasoning_effort="high", temperature=0.3).decide("x")
    [seen] = provider.requests
    assert (seen.api, seen.body["reasoning"]) == ("responses", {"effort": "high"})
    assert seen.body["store"] is False and "temperature" not in seen.body


def test_no_effort_switches_thinking_off(provider):
    on(SEARCH, "anthropic/claude-haiku-5-5", reasoning_effort="none").decide("x")
    assert provider.requests[0].body["thinking"] == {"type": "disabled"}


@pytest.mark.parametrize(
    ("name", "settings", "mark"),
    [
        (MODEL, {}, "prompt_cache_breakpoint"),
        (MODEL, {"api": "responses"}, "prompt_cache_breakpoint"),
        ("anthropic/claude-haiku-5-5", {}, "cache_control"),
        ("openrouter/anthropic/claude-haiku-5-5", {}, "cache_control"),
    ],
)
def test_the_shared_prefix_comes_first_and_is_marked(provider, name, settings, mark):
    judge = on(JUDGE | EXAMPLES, name, **settings)
    for text in ("first case", "second case"):
        judge.decide(text)
    one, two = (json.dumps(seen.body).rpartition(mark)[0] for seen in provider.requests)
    assert one == two and "an example" in one and "Rate the review." in one


@pytest.mark.parametrize("name", [MODEL, "anthropic/claude-haiku-5-5"])
def test_cost_follows_the_price_list_and_cached_tokens_cost_less(provider, name):
    provider.script(Answer(usage=(1000, 100)), Answer(usage=(1000, 100, 800)))
    full, cached = (on(JUDGE, name).decide("x").usage for _ in range(2))
    assert full.cost == pytest.approx((1000 * 0.10 + 100 * 0.50) / 1e6)
    assert (cached.input_tokens, cached.cached_tokens) == (1000, 800)
    assert 0 < cached.cost < full.cost


def test_a_model_without_a_price_has_an_unknown_cost(provider):
    run = faircall.evaluate(on(JUDGE, "openai/our-own"), [{"input": "x"}])
    assert (run.header.cost, run.trials[0].verdict.usage.cost) == (None, None)


def test_a_gateways_error_in_a_200_is_an_error(provider):
    provider.always(raw={"error": {"code": 402, "message": "No credit."}})
    with pytest.raises(faircall.DecisionError) as caught:
        on(SEARCH, "openrouter/a/b").decide("x")
    assert caught.value.kind == "billing"


@pytest.mark.parametrize("name", [name for name, *_ in MODELS])
def test_a_verdict_names_the_model_that_gave_it(provider, name):
    provider.script(Answer(model="snapshot-2027-01-02"))
    assert on(JUDGE, name).decide("x").model_version == "snapshot-2027-01-02"


TEN_POINTS = JUDGE | {"scale": {1: "Bad.", 10: "Good."}}


@pytest.mark.parametrize(
    ("name", "asked"), [("azure/ours", 5), ("openai/gpt-5.4", 5), ("openai/gpt-6-luna", 10)]
)
def test_no_more_log_probabilities_are_asked_for_than_a_model_gives(provider, name, asked):
    on(TEN_POINTS, name).decide("x")
    assert [seen.body["top_logprobs"] for seen in provider.requests] == [asked]


def test_an_unknown_server_that_caps_log_probabilities_is_asked_for_five(provider):
    capped = Answer(status=400, error={"message": "top_logprobs must be between 0 and 5"})
    scored = Answer(logprobs=[('{"score":', {}), ("7", {"8": 0.25}), ("}", {})])
    provider.respond(lambda seen: capped if seen.body["top_logprobs"] > 5 else scored)
    assert on(TEN_POINTS).decide("x").mean == pytest.approx(7.25)


TOOL_EXAMPLES = SEARCH | {"examples": [{"input": "News?", "expected": "web_search"}] * 2}


def test_mistral_gets_the_turns_that_it_accepts(provider):
    on(TOOL_EXAMPLES, "openrouter/mistralai/mistral-large").decide("x")
    [seen] = provider.requests
    assert len({message.get("tool_call_id") for message in seen.body["messages"]} - {None}) == 2


def test_mistral_under_another_name_is_known_by_its_complaint(provider):
    said = "Tool call id was call_1_0 but must be a-z, A-Z, 0-9, with a length of 9."
    provider.script(Answer(status=400, raw={"object": "error", "message": said}), "Hello.")
    on(TOOL_EXAMPLES, "openai/ours").decide("x")
    check_mistral_turns(provider.requests[1].body["messages"])


def test_the_room_that_a_model_needed_to_reason_is_remembered(provider, cli):
    def reasons(seen):
        fits = seen.body["max_completion_tokens"] > 1000
        return rightly(seen) if fits else Answer("", ending="length")

    provider.respond(reasons)
    command = ("eval", write_job(10, model="azure/thinker"), "--concurrency", 1, "--json")
    assert cli(*command).json["exact_match_count"] == 10
    assert [seen.body["max_completion_tokens"] for seen in provider.requests] == [512] + [2048] * 10
    assert cli(*command).json["cached_count"] == 10


def listed(name, **context):
    provider, model = name.split("/")
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    found = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
    return float(found.total_price)


@pytest.mark.parametrize(
    ("name", "tier"),
    [
        ("openai/gpt-5.4", {"service_tier": "priority"}),
        ("anthropic/claude-opus-5-5", {"speed": "fast"}),
    ],
)
def test_a_dearer_tier_counts_in_the_cost_and_in_its_limit(provider, name, tier):
    provider.strict = False  # `speed` is not in the SDK's stable types.
    provider.always(usage=(1000, 100))
    dear = on(JUDGE, name, extra_body=tier)
    assert dear.decide("x").usage.cost == pytest.approx(listed(name, **tier))
    worst = [chat_model(d.model).ceiling(request_for(d)) for d in (dear, on(JUDGE, name))]
    assert worst[0] > 1.5 * worst[1]


@pytest.mark.parametrize(("asked", "served"), [("priority", "default"), ("auto", "priority")])
def test_the_tier_that_served_a_request_outranks_the_one_asked_for(provider, asked, served):
    usage = {"prompt_tokens": 1000, "completion_tokens": 40, "total_tokens": 1100}
    choice = {"message": {"content": '{"score": 2}'}}
    provider.always(raw={"choices": [choice], "usage": usage, "service_tier": served})
    verdict = on(JUDGE, "openai/gpt-5.4", extra_body={"service_tier": asked}).decide("x")
    assert verdict.usage.cost == pytest.approx(listed("openai/gpt-5.4", service_tier=served))


@pytest.mark.parametrize(
    ("name", "given", "path"),
    [
        ("openai/m", "/v1/", "/v1/chat/completions"),
        ("openai/m", "/v1/chat/completions", "/v1/chat/completions"),
        ("azure/m", "", "/openai/v1/chat/completions"),
        ("azure/m", "/openai/deployments/m", "/openai/deployments/m/chat/completions"),
        ("anthropic/m", "", "/v1/messages"),
        ("ollama/m", "", "/api/chat"),
    ],
)
def test_the_query_of_an_address_stays_last(name, given, path):
    asked = []

    async def refuse(request):
        asked.append(request.raw_path)
        return web.Response(status=400)

    app = web.Application()
    app.router.add_post("/{path:.*}", refuse)
    server = Server(app)
    with pytest.raises(faircall.DecisionError):
        on(JUDGE, name, base_url=f"{server.url}{given}?api-version=1&to=a/").decide("x")
    server.stop()
    assert asked == [f"{path}?api-version=1&to=a/"]
