"""The fake speaks as the official SDKs expect, and refuses what the real providers refuse."""

import asyncio
import json
import math
import time

import aiohttp
import anthropic
import openai
import pytest
from aiohttp import web
from anthropic.types import ErrorResponse, Message
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response

from tests.fake import Answer, Provider

APIS = ["chat", "responses", "messages"]
REPLIES = {"chat": ChatCompletion, "responses": Response, "messages": Message}
USER = {"role": "user", "content": "Hello"}
SYSTEM = {"role": "system", "content": "Be brief."}
ASSISTANT = {"role": "assistant", "content": "Hi"}
BODIES = {
    "chat": {"model": "gpt-4.1", "messages": [USER]},
    "responses": {"model": "gpt-6-luna", "input": [USER]},
    "messages": {"model": "claude-haiku-5-5", "max_tokens": 2000, "messages": [USER]},
}
LUNA = {"model": "gpt-6-luna"}
OLD_CLAUDE = {"model": "claude-haiku-4-5"}
TOKENS = [("yes", {"no": 0.25, "yes": 0.75}), (".", {})]


def closed(**properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {**schema, "additionalProperties": False}


SCHEMA = closed(label={"type": "string", "enum": ["b", "a"]}, sure={"type": "boolean"})


def structured(api, schema=SCHEMA):
    named = {"name": "verdict", "schema": schema, "strict": True}
    return {
        "chat": {"response_format": {"type": "json_schema", "json_schema": named}},
        "responses": {"text": {"format": {"type": "json_schema", **named}}},
        "messages": {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
    }[api]


def forcing(api, name="f", schema=SCHEMA):
    function = {"name": name, "parameters": schema, "strict": False}
    tool, choice = {
        "chat": ({"type": "function", "function": function}, "required"),
        "responses": ({"type": "function", **function}, {"type": "function", "name": name}),
        "messages": ({"name": name, "input_schema": schema}, {"type": "tool", "name": name}),
    }[api]
    return {"tools": [tool], "tool_choice": choice}


@pytest.fixture
def provider(monkeypatch):
    with Provider() as fake:
        for name, value in {**fake.env, "NO_PROXY": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        yield fake


def endpoint(api, **options):
    if api == "messages":
        return anthropic.Anthropic(max_retries=0, **options).messages
    client = openai.OpenAI(max_retries=0, **options)
    return client.chat.completions if api == "chat" else client.responses


def call(api, options=None, **changes):
    raw = endpoint(api, **options or {}).with_raw_response.create(**{**BODIES[api], **changes})
    return REPLIES[api].model_validate_json(raw.http_response.content, strict=True)


def content(reply):
    """The text and the tool calls of any API's reply."""
    if isinstance(reply, Message):
        calls = [(each.name, each.input) for each in reply.content if each.type == "tool_use"]
        return "".join(each.text for each in reply.content if each.type == "text"), calls
    if isinstance(reply, Response):
        text, calls = reply.output_text, [c for c in reply.output if c.type == "function_call"]
    else:
        message = reply.choices[0].message
        text, calls = message.content or "", [each.function for each in message.tool_calls or []]
    return text, [(each.name, json.loads(each.arguments)) for each in calls]


def post(provider, path, body, headers=None, times=1, patience=5):
    async def one(session):
        async with session.post(provider.url + path, json=body, headers=headers) as response:
            return response.status, await response.read()

    async def every():
        options = {"connector": aiohttp.TCPConnector(limit=0)}
        async with aiohttp.ClientSession(**options) as session, asyncio.timeout(patience):
            return await asyncio.gather(*(one(session) for _ in range(times)))

    return asyncio.run(every())[0]


@pytest.mark.parametrize("api", APIS)
def test_the_sdks_read_text_json_and_calls(provider, api):
    assert content(call(api)) == ("ok", [])
    assert json.loads(content(call(api, **structured(api)))[0]) == {"label": "b", "sure": False}
    assert provider.requests[-1].schema == SCHEMA
    provider.script({"a": 1}, Answer("Wait", calls=[("f", {}), ("g", {"x": 2})]), "last")
    assert content(call(api, **forcing(api))) == ("", [("f", {"a": 1})])
    assert (provider.requests[-1].schema, provider.requests[-1].tools) == (SCHEMA, ["f"])
    assert content(call(api)) == ("Wait", [("f", {}), ("g", {"x": 2})])
    assert content(call(api)) == content(call(api)) == ("last", [])


def test_the_sdks_read_endings_and_usage(provider):
    provider.always("cut", ending="length", usage=(100, 7, 60))
    chat, response, message = map(call, APIS)
    assert (chat.choices[0].finish_reason, chat.usage.total_tokens) == ("length", 107)
    assert response.incomplete_details.reason == "max_output_tokens"
    assert response.usage.input_tokens_details.cached_tokens == 60
    assert (message.stop_reason, message.usage.input_tokens) == ("max_tokens", 40)
    provider.always(ending="refusal")
    chat, response, message = map(call, APIS)
    assert chat.choices[0].message.refusal == response.output[0].content[0].refusal
    assert (message.stop_reason, message.content) == ("refusal", [])


def test_logprobs_come_only_on_request(provider):
    provider.always(logprobs=TOKENS)
    assert call("chat").choices[0].logprobs is None
    chat = call("chat", logprobs=True, top_logprobs=2)
    asks = {"include": ["message.output_text.logprobs"], "reasoning": {"effort": "none"}}
    response = call("responses", top_logprobs=2, **asks)
    assert content(chat) == content(response) == ("yes.", [])
    for tokens in (chat.choices[0].logprobs.content, response.output[0].content[0].logprobs):
        assert [math.exp(each.logprob) for each in tokens] == pytest.approx([0.75, 1])
        assert [each.token for each in tokens[0].top_logprobs] == ["yes", "no"]


def test_a_stream_adds_up_to_the_reply(provider):
    calls = [("f", {"query": "something long"}), ("g", {})]
    provider.always(chunks=["He", "llo"], calls=calls, usage=(3, 4))
    body = {**BODIES["chat"], "n": 2, "stream_options": {"include_usage": True}}
    chunks = list(endpoint("chat").create(**body, stream=True))
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True)
    assert [c.choices[0].delta.content for c in chunks[2:6]] == ["He", "He", "llo", "llo"]
    with endpoint("chat").stream(**body) as stream:
        reply = stream.get_final_completion()
    assert (content(reply), len(reply.choices)) == (("Hello", calls), 2)
    assert reply.usage.total_tokens == 7


@pytest.mark.parametrize("api", APIS)
def test_the_sdks_raise_errors(provider, api):
    sdk = anthropic if api == "messages" else openai
    with pytest.raises(sdk.AuthenticationError, match="sk-wrong"):
        call(api, {"api_key": "sk-wrong"})
    provider.always(status=429, error={"message": "Slow down"}, headers={"retry-after": 3})
    with pytest.raises(sdk.RateLimitError, match="Slow down") as caught:
        call(api)
    assert caught.value.response.headers["retry-after"] == "3"
    if api == "messages":
        assert ErrorResponse.model_validate(caught.value.body).error.type == "rate_limit_error"
    provider.refuse("model")
    with pytest.raises(sdk.BadRequestError, match="Unsupported parameter: 'model'"):
        call(api)
    assert (len(provider.requests), provider.rejected) == (3, [])


def test_each_route_has_its_own_key_and_rules(provider):
    chat, bearer = BODIES["chat"], {"authorization": f"Bearer {provider.key}"}
    for prefix, keyless in {"openai": 401, "openrouter": 401, "ollama": 200, "open": 200}.items():
        assert post(provider, f"/{prefix}/v1/chat/completions", chat)[0] == keyless
        assert post(provider, f"/{prefix}/v1/chat/completions", chat, bearer)[0] == 200
    azure = {"api-key": provider.key}
    assert post(provider, "/openai/v1/responses", BODIES["responses"], azure)[0] == 200
    for extra in ({"max_completion_tokens": 9}, forcing("chat")):
        assert b"ignore" in post(provider, "/ollama/v1/chat/completions", {**chat, **extra})[1]
    assert b"anthropic-version" in post(provider, "/v1/messages", BODIES["messages"], bearer)[1]
    warm = {**BODIES["messages"], "temperature": 0}
    old = {**bearer, "anthropic-version": "2023-06-01"}
    assert post(provider, "/v1/messages", warm, old)[0] == 400
    assert post(provider, "/v1/messages", {**warm, **OLD_CLAUDE}, old)[0] == 200


FUNCTION = {"name": "f", "arguments": "{}"}
CALLS = {
    "chat": {
        "role": "assistant",
        "tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}],
    },
    "responses": {"type": "function_call", "call_id": "c", **FUNCTION},
    "messages": {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}],
    },
}
RESULTS = {
    "chat": {"role": "tool", "tool_call_id": "c", "content": "42"},
    "responses": {"type": "function_call_output", "call_id": "c", "output": "42"},
    "messages": {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c", "content": "42"}],
    },
}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
BOUNDED = closed(score={"type": "integer", "minimum": 1})


def turns(api, *items):
    return {"input" if api == "responses" else "messages": list(items)}


def broken_everywhere(api):
    yield {"colour": 1}, "colour: unknown"
    yield turns(api, {**USER, "colour": 1}), "[0].colour: unknown"
    yield turns(api, {"role": "user"}), "[0].content: missing"
    yield turns(api, {**USER, "role": "robot"}), "role"
    yield turns(api, USER, CALLS[api], USER), "tool calls ['c']"
    yield turns(api, USER, RESULTS[api]), "tool call"
    yield forcing(api, name="look up"), "must match"
    yield forcing(api, schema=closed(x={"type": "str"})), "not a JSON Schema type"
    yield structured(api, closed(x={"type": "object"})), "additionalProperties"
    yield structured(api, closed(x={"oneOf": [SCHEMA]})), "oneOf"


BROKEN = [(api, *case) for api in APIS for case in broken_everywhere(api)] + [
    ("chat", {"temperature": True}, "expected float"),
    ("chat", {"reasoning_effort": "low"}, "reasoning_effort: not supported"),
    ("chat", {"top_logprobs": 2}, "only allowed with logprobs"),
    ("chat", {"prompt_cache_options": {"mode": "explicit"}}, "from gpt-5.6"),
    ("chat", {"model": "gpt-5.5-pro"}, "only supported in /v1/responses"),
    ("chat", {"model": "gpt-6.2-sol", "reasoning_effort": "none"}, "not 'none'"),
    ("chat", {**LUNA, "reasoning_effort": "minimal"}, "not 'minimal'"),
    ("chat", {**LUNA, "reasoning_effort": None}, "not None"),
    ("chat", {**LUNA, "temperature": 0}, "temperature: not supported"),
    ("chat", {**LUNA, "logprobs": True}, "logprobs: not supported"),
    ("chat", {**LUNA, "max_tokens": 9}, "max_tokens: not supported"),
    ("chat", {**LUNA, "n": 1}, "n: not supported"),
    ("chat", {**LUNA, **forcing("chat")}, "function tools"),
    ("chat", structured("chat", {**SCHEMA, "required": ["label"]}), "every property"),
    ("chat", structured("chat", {"type": "string"}), "root"),
    ("responses", {"max_output_tokens": 15}, "from 16"),
    ("responses", {"include": ["message.output_text.logprobs"]}, "effort is none"),
    ("responses", {"model": "gpt-6.3-astra", "reasoning": {"effort": "none"}}, "not 'none'"),
    ("messages", {**OLD_CLAUDE, "temperature": 0}, "temperature"),
    ("messages", turns("messages", {**USER, "content": " \n"}), "blank"),
    ("messages", turns("messages", USER, ASSISTANT), "end with an assistant"),
    ("messages", turns("messages", SYSTEM, USER), "top-level system"),
    ("messages", {**OLD_CLAUDE, **turns("messages", USER, SYSTEM, USER)}, "top-level system"),
    ("messages", turns("messages", USER, CALLS["messages"], USER, RESULTS["messages"]), "lead"),
    ("messages", {"model": "claude-sonnet-5-6", **forcing("messages")}, "cannot be forced"),
    ("messages", {**OLD_CLAUDE, **BUDGET, **forcing("messages")}, "thinking budget"),
    ("messages", BUDGET, "enabled is not supported"),
    ("messages", {"model": "claude-opus-5-6", "thinking": {"type": "disabled"}}, "disabled"),
    ("messages", {"thinking": {"type": "between_tools"}}, "between_tools"),
    ("messages", structured("messages", BOUNDED), "minimum"),
    ("messages", structured("messages", closed(child={"$ref": "#"})), "recursive"),
]
SOUND = [
    ("chat", {**LUNA, "reasoning_effort": "none", "temperature": 0, **forcing("chat")}),
    ("chat", {**LUNA, "prompt_cache_options": {"mode": "explicit"}}),
    ("chat", {"model": "my-deployment", "temperature": 0, "max_tokens": 9}),
    ("responses", {"model": "gpt-5.5-pro", **structured("responses", BOUNDED)}),
    ("messages", {"thinking": {"type": "disabled"}, "system": "Give a short reason."}),
    ("messages", {"model": "claude-sonnet-5-5", "thinking": {"type": "between_tools"}}),
    ("messages", {**OLD_CLAUDE, **BUDGET, **turns("messages", USER, ASSISTANT)}),
]


@pytest.mark.parametrize(("api", "changes", "fault"), BROKEN)
def test_a_broken_rule_is_rejected(api, changes, fault):
    provider = Provider()
    status, body = provider.answer(api, {**BODIES[api], **changes})
    assert status == 400
    assert fault in body["error"]["message"]
    assert api == "messages" or body["error"]["param"]
    provider.strict = False
    assert provider.answer(api, {**BODIES[api], "colour": 1})[0] == 200
    assert len(provider.rejected) == 1


@pytest.mark.parametrize(("api", "changes"), SOUND)
def test_a_sound_request_is_accepted(api, changes):
    provider = Provider()
    assert (provider.answer(api, {**BODIES[api], **changes})[0], provider.rejected) == (200, [])


def test_claude_refuses_to_write_out_its_reasoning(provider):
    in_schema = structured("messages", closed(reasoning={"type": "string"}))
    for changes in ({"system": "First write out your reasoning."}, in_schema):
        assert call("messages", **changes).stop_details.category == "reasoning_extraction"
    assert len(provider.rejected) == 2


@pytest.mark.parametrize("api", APIS)
def test_a_conversation_reads_the_same_in_every_api(provider, api):
    items = [USER, CALLS[api], RESULTS[api]]
    inline = turns(api, SYSTEM, *items)
    call(api, **({"system": "Be brief.", "messages": items} if api == "messages" else inline))
    (seen,) = provider.requests
    assert (seen.api, seen.system, seen.text, seen.schema) == (api, "Be brief.", "Hello", None)
    assert (seen.turns[0], seen.turns[-1]) == (("user", "Hello"), ("tool", "42"))


def test_requests_overlap_and_raw_bodies_pass_untouched(provider):
    provider.latency = 0.5
    provider.always(raw=b"\xff<html>", status=502)
    reply = post(provider, "/open/v1/chat/completions", BODIES["chat"], times=30)
    assert (reply, provider.peak) == ((502, b"\xff<html>"), 30)


def test_stopping_does_not_wait_for_a_hanging_request():
    async def hang():
        async with aiohttp.ClientSession() as session:
            with Provider() as provider:
                provider.always(delay=60)
                url = f"{provider.url}/open/v1/chat/completions"
                pending = asyncio.ensure_future(session.post(url, json=BODIES["chat"]))
                while not provider.requests:
                    await asyncio.sleep(0.01)
            with pytest.raises(aiohttp.ClientError):
                await pending

    started = time.monotonic()
    asyncio.run(hang())
    assert time.monotonic() - started < 5


def test_a_failing_behaviour_fails_the_test():
    with pytest.raises(ZeroDivisionError), Provider() as provider:
        provider.respond(lambda seen: 1 / 0)
        post(provider, "/open/v1/chat/completions", BODIES["chat"])


def test_routes_can_be_added():
    def routes(app, provider):
        async def batch(request):
            return web.json_response(provider.answer("chat", await request.json())[1])

        app.router.add_post("/batch", batch)

    with Provider(routes=routes) as provider:
        _, body = post(provider, "/batch", BODIES["chat"])
    assert content(ChatCompletion.model_validate_json(body)) == ("ok", [])
