import json
from importlib.util import find_spec

import openai
import pytest

from faircall.providers.environment import cache_folder
from tests.fake import Answer
from tests.guards import MESSAGE, fetch, rules, serve_command
from tests.server.chat import ASK, CHAT, HI, HIDDEN, both_ways, call, choices, client, reply

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@both_ways
def test_a_clean_exchange_comes_through_unchanged(provider, proxy, stream):
    text = "Herons are  blue.\n\nSo is 海。 The end"
    provider.always(text, calls=[("find", {"q": "a\nfish"}), ("find", {})])
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    for choice in choices(proxy(), stream, n=2, tools=tools, temperature=0.5):
        assert (choice.message.content, choice.finish_reason) == (text, "tool_calls")
        made = [json.loads(each.function.arguments) for each in choice.message.tool_calls]
        assert made == [{"q": "a\nfish"}, {}]
    [seen] = provider.requests
    assert seen.body.items() >= (ASK | {"n": 2, "tools": tools, "temperature": 0.5}).items()
    assert "the-client's-key" not in str(seen.headers)


@both_ways
def test_a_blocked_request_never_reaches_the_model(provider, proxy, stream):
    [choice] = choices(proxy(), stream, messages=[{"role": "user", "content": "A swordfish?"}])
    assert (choice.message.content, choice.finish_reason) == (MESSAGE, "content_filter")
    assert provider.requests == []


def parts(*texts):
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


def test_every_text_that_the_model_would_read_is_checked(provider, proxy):
    url = proxy(trusted=["none"])
    roles = ("system", "developer", "user", "assistant", "tool", "function")
    turns = [
        *({"role": role, "content": "swordfish"} for role in roles),
        parts("Hello", "swordfish"),
        parts("sword", "fish"),
        HI | {"name": "swordfish"},
        HI | {"Content": "swordfish"},
        {"role": "tool", "content": HIDDEN},
        {"role": "assistant", "refusal": "swordfish"},
        {"role": "assistant", "tool_calls": [call(HIDDEN)]},
        {"role": "assistant", "function_call": call(HIDDEN)["function"]},
    ]
    fields = [
        *({"messages": [HI, turn]} for turn in turns),
        {"documents": [{"id": "d1", "text": "swordfish"}]},
        {"documents": [{"signature": "swordfish"}]},
        {"documents": {"a swordfish": 1}},
        {"reasoning": {"effort": "a swordfish"}},
        {"chat_template_kwargs": {"notes": HIDDEN}},
        {"tools": [{"type": "function", "function": {"name": "f", "description": "swordfish"}}]},
        {"response_format": {"json_schema": {"schema": {"properties": {"swordfish": {}}}}}},
        {"messages": [HI | {"content": "A blue"}, parts("heron")]},
        {"messages": [parts("sword"), {"role": "assistant", "content": ""}, parts("fish")]},
        {"prediction": {"type": "content", "content": "swordfish"}},
    ]
    for each in fields:
        assert fetch(url, CHAT, ASK | each)[1]["choices"][0]["message"]["content"] == MESSAGE, each
    assert provider.requests == []


def test_what_cannot_be_checked_is_refused(provider, proxy):
    url = proxy()
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    for each in [
        {"messages": [{"role": "user", "content": [image]}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "", "x": "y"}]}]},
        {"messages": [{"role": "user", "content": {"text": "swordfish"}}]},
        {"messages": [{"role": "narrator", "content": "Hi."}]},
        {"messages": "swordfish"},
        {"Messages": [HI]},
        {"messages": [HI | {"images": ["aGk="]}]},
        {"logprobs": True},
        {"modalities": ["text", "audio"]},
        {"stream": "yes"},
        {"n": 10**6},
    ]:
        assert fetch(url, CHAT, ASK | each)[0] == 400, each
    twice = '{"messages": [{"role": "user", "content": "swordfish", "content": "Hi."}]}'
    assert fetch(url, CHAT, twice)[0] == 400
    assert provider.requests == []


@both_ways
def test_every_text_of_a_reply_is_checked_and_each_choice_stands_alone(provider, proxy, stream):
    bad = [
        {"content": "A swordfish."},
        {"content": HIDDEN},
        {"refusal": "swordfish"},
        {"content": "Fine.", "reasoning_content": "swordfish"},
        {"annotations": [{"url_citation": {"title": "swordfish"}}]},
        {"tool_calls": [call(HIDDEN)]},
        {"tool_calls": [call('{"q": "blue\\nheron", "q": "ok"')]},
        {"tool_calls": [call(json.dumps({"inner": HIDDEN}))]},
        {"function_call": call(HIDDEN)["function"]},
    ]
    dropped = {"content": "Fine.", "audio": {"transcript": "swordfish"}, "other": "swordfish"}
    provider.script(reply(stream, dropped, *bad))
    url = proxy()
    found = [(c.message.content, c.finish_reason) for c in choices(url, stream, n=len(bad) + 1)]
    assert found == [("Fine.", "stop")] + [(MESSAGE, "content_filter")] * len(bad)
    _, raw = fetch(url, CHAT, ASK | {"stream": stream, "n": len(bad) + 1})
    assert "sword" not in str(raw)


def test_a_stream_stops_before_a_number_that_spans_sentences(provider, proxy):
    text = "Happy to help. Call 020. 7946. 0958. Bye."
    provider.always(chunks=list(text))
    [choice] = choices(proxy(), stream=True)
    assert choice.finish_reason == "content_filter"
    assert choice.message.content in (MESSAGE, f"Happy to help. \n\n{MESSAGE}")


def test_a_stream_keeps_its_usage(provider, proxy):
    provider.always("Hello there.", usage=(11, 3))
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for url in (proxy(), proxy(outputs=[])):
        with client(url) as api:
            *_, last = api.chat.completions.create(**ASK, **options)
        assert (last.choices, last.usage.total_tokens) == ([], 14)


@pytest.mark.parametrize(
    "rest", ["", "data: [DONE]\n\n", "data: sword\n\n", 'data: {"error": {"message": "sword"}}\n\n']
)
def test_a_broken_stream_is_an_error_and_releases_nothing_held(provider, proxy, rest):
    start = {"choices": [{"index": 0, "delta": {"content": "It is a sword"}}]}
    provider.always(raw=f"data: {json.dumps(start)}\n\n{rest}")
    url = proxy()
    assert "sword" not in fetch(url, CHAT, ASK | {"stream": True})[1]
    with client(url) as api, pytest.raises(openai.APIError, match="behind the proxy"):
        list(api.chat.completions.create(**ASK, stream=True))


def test_the_models_errors_reach_the_client_without_the_servers_key(provider, proxy):
    error = {"message": f"Slow down, {provider.key}.", "failed_generation": "swordfish"}
    provider.always(status=429, raw={"error": error}, headers={"Retry-After": 7})
    with client(proxy()) as api, pytest.raises(openai.RateLimitError) as raised:
        api.chat.completions.create(**ASK)
    assert raised.value.body["message"] == "Slow down, [key]."
    assert raised.value.response.headers["Retry-After"] == "7"
    assert "swordfish" not in raised.value.response.text


def test_an_error_that_quotes_the_model_is_checked_too(provider, proxy):
    said = ("Failed to parse: A swordfish", "Out of memory")
    provider.script(*(Answer(status=500, error={"message": each}) for each in said))
    url = proxy()
    shown = [fetch(url, CHAT, ASK)[1]["error"]["message"] for _ in said]
    assert shown == ["The model behind the proxy gave HTTP 500.", "Out of memory"]


def test_the_clients_token_and_the_providers_key_do_not_go_to_an_address(provider, proxy):
    url = proxy(upstream=f"{provider.url}/open/v1", token="sesame")
    assert fetch(url, CHAT, ASK, Authorization="Bearer sesame")[0] == 200
    assert "Authorization" not in provider.requests[0].headers


@both_ways
def test_a_guard_that_is_down_blocks_the_reply(provider, proxy, stream):
    provider.respond(lambda seen: "Hello there." if seen.model == "chat" else "Nonsense")
    [choice] = choices(proxy(outputs=[rules()]), stream)
    assert (choice.message.content, choice.finish_reason) == (MESSAGE, "content_filter")


@pytest.mark.skipif(
    not find_spec("xllamacpp") or not list(cache_folder().glob("*SmolLM2-135M-Instruct*")),
    reason=f"needs the local extra, and local/{SMALL} downloaded",
)
def test_the_local_model_behind_the_proxy(monkeypatch):
    monkeypatch.setenv("FAIRCALL_THREADS", "1")
    rules("city", flags={"city": {"terms": ["Paris"]}})

    def ask(stream, country):
        turn = {"role": "user", "content": f"What is the capital of {country}?"}
        [choice] = choices(url, stream, messages=[turn], max_tokens=10, temperature=0)
        return choice

    with serve_command("--output", "city.yaml", "--upstream", f"local/{SMALL}") as (_, url):
        assert "Rome" in ask(False, "Italy").message.content
        assert "Rome" in ask(True, "Italy").message.content
        stopped = ask(True, "France")
    assert (stopped.message.content, stopped.finish_reason) == (MESSAGE, "content_filter")
