import json
import socket

import openai
import pytest

import faircall
from faircall.server.app import Setup, serve
from faircall.server.loops import refuse_own_address
from tests.fake import Answer
from tests.guards import fetch, rules, serve_command, terms
from tests.server.chat import ASK, CHAT, HI, both_ways, call, choices, client, events, user

SIGNED = {"google": {"thought_signature": "Cv02079460958+/" * 20 + "=="}}
CALLED = {"finish_reason": "tool_calls"}


@pytest.fixture(params=["guarded", "unguarded"])
def url(request, proxy):
    return proxy() if request.param == "guarded" else proxy(outputs=[])


def whole(choice, **head):
    head = {"id": "r1", "created": 1, "model": "chat"} | head
    return Answer(raw=head | {"choices": [{"index": 0, "finish_reason": "stop"} | choice]})


@both_ways
@pytest.mark.parametrize(
    "end",
    [
        {"finish_reason": "error"},
        {"finish_reason": "insufficient_system_resource"},
        {"finish_reason": "stop", "error": {"code": 502, "message": "Gone."}},
    ],
)
def test_a_reply_that_ends_badly_is_an_error(provider, url, stream, end):
    half = {"content": "It is half a"}
    provider.script(events({"delta": half}, end) if stream else whole({"message": half} | end))
    with pytest.raises(openai.APIError, match="behind the proxy"):
        choices(url, stream)
    assert '"stop"' not in str(fetch(url, CHAT, ASK | {"stream": stream})[1])


@both_ways
def test_an_error_in_a_200_keeps_its_code_and_loses_the_key(provider, url, stream):
    error = {"error": {"code": 429, "type": "busy", "message": f"Later, {provider.key}."}}
    provider.always(raw=f"data: {json.dumps(error)}\n\n" if stream else error)
    with pytest.raises(openai.APIError if stream else openai.RateLimitError) as raised:
        choices(url, stream)
    assert raised.value.body["message"].endswith("Later, [key].")
    assert (raised.value.body["code"], raised.value.type) == (429, "busy")


@both_ways
def test_a_vendors_word_for_an_ending_is_translated(provider, url, stream):
    end, text = {"finish_reason": "model_length"}, {"role": "assistant", "content": "It is"}
    provider.script(events({"delta": text}, end) if stream else whole({"message": text} | end))
    assert '"length"' in json.dumps(fetch(url, CHAT, ASK | {"stream": stream})[1]).replace("\\", "")


@pytest.mark.parametrize("wrapped", [lambda e: {"error": e}, lambda e: [{"error": e}], dict])
def test_an_errors_own_fields_and_headers_are_passed_on(provider, url, wrapped):
    error = {"message": "No credit.", "type": "insufficient_quota", "code": None, "param": "a[0].b"}
    headers = {"x-should-retry": "false", "retry-after-ms": "20", "x-request-id": "req_1"}
    headers |= {"x-ratelimit-reset-tokens": "6m0s", "retry-after": "Mon, 04 Jan 2027 10:00:00 GMT"}
    private = {"set-cookie": "a=b", "openai-organization": "ours"}
    provider.always(status=429, raw=json.dumps(wrapped(error)), headers=headers | private)
    with client(url) as api, pytest.raises(openai.RateLimitError) as raised:
        api.with_options(max_retries=2).chat.completions.create(**ASK)
    assert (raised.value.body, len(provider.requests)) == (error, 1)
    got = raised.value.response.headers
    assert {name: got[name] for name in headers | private if name in got} == headers


@both_ways
def test_a_reply_keeps_its_request_id(provider, url, stream):
    provider.always("Hello.", headers={"x-request-id": "req_1"})
    with client(url) as api:
        raw = api.chat.completions.with_raw_response.create(**ASK, stream=stream)
        assert raw.headers["x-request-id"] == "req_1"


def opening(arguments, **marks):
    return {"type": "function", "function": {"name": "find", "arguments": arguments}} | marks


def more(arguments, **marks):
    return {"function": {"arguments": arguments}} | marks


A, B = '{"q": 1}', '{"q": 2}'


@pytest.mark.parametrize(
    "fragments",
    [
        [opening(A, id="a", index=0), opening(B, id="b", index=0)],
        [opening(A[:3], id="a"), more(A[3:]), opening("", id="b"), more(B)],
        [opening("", id="a", index=0), opening(B, id="b", index=0), more(A, id="a", index=0)],
        [opening("", id="a", index=3), opening(B, id="a", index=7), more(A, index=3)],
        [opening(A, id="", index=0), opening(B, id="", index=0)],
        [opening("", id="a", index=0), more(A, id="x", index=0), opening(B, id="b", index=1)],
    ],
)
def test_streamed_calls_are_told_apart(provider, url, fragments):
    steps = [{"delta": {"tool_calls": [each]}} for each in fragments]
    provider.script(events({"delta": {"role": "assistant"}}, *steps, CALLED))
    [choice] = choices(url, stream=True)
    made = [(each.function.name, each.function.arguments) for each in choice.message.tool_calls]
    assert made == [("find", A), ("find", B)]


@both_ways
def test_signatures_are_kept_in_both_directions(provider, proxy, url, stream):
    provider.strict = False
    signed = call("{}") | {"extra_content": SIGNED}
    details = [{"type": "reasoning.encrypted", "data": "gA02079460958" * 9, "id": "rs_02079460958"}]
    extras = {"role": "assistant", "extra_content": SIGNED, "reasoning_details": details}
    message = extras | {"tool_calls": [signed]}
    provider.script(
        events({"delta": message}, CALLED) if stream else whole({"message": message} | CALLED)
    )
    [choice] = choices(url, stream)
    assert choice.message.tool_calls[0].extra_content == choice.message.extra_content == SIGNED
    assert choice.message.reasoning_details == details
    history = [HI, message, {"role": "tool", "tool_call_id": "c1", "content": "Cod."}]
    choices(proxy(), stream, messages=history)
    assert provider.requests[-1].body["messages"] == history


@both_ways
def test_a_vendors_fields_pass_unless_their_text_fails(provider, proxy, stream):
    head = {"provider": "Acme", "timings": {"ms": 3}, "citations": ["A swordfish."]}
    end = {"finish_reason": "stop", "native_finish_reason": "STOP", "note": "swordfish"}
    said = [{"type": "text", "text": "Fine."}]
    for index in ({}, {"index": 0}):
        split = [{"type": "reasoning.text", "text": text} | index for text in ("sword", "fish")]
        deltas = [{"content": said}, *({"reasoning_details": [each]} for each in split)]
        provider.script(
            events(*({"delta": each} for each in deltas), end, **head)
            if stream
            else whole({"message": {"content": said, "reasoning_details": split}} | end, **head)
        )
        got = fetch(proxy(), CHAT, ASK | {"stream": stream})[1]
        got = got if stream else json.dumps(got, separators=(",", ":"))
        for kept in ('"provider":"Acme"', '"ms":3', '"STOP"', '"content":"Fine."', '"id":"r1"'):
            assert kept in got
        assert "sword" not in got


def test_usage_that_came_with_a_choice_goes_on_with_one(provider, url):
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
    provider.script(events({"delta": {"content": "Hello."}, "finish_reason": "stop"}, usage=usage))
    with client(url) as api:
        parts = list(api.chat.completions.create(**ASK, stream=True))
    assert "".join(part.choices[0].delta.content or "" for part in parts) == "Hello."
    assert parts[-1].usage.total_tokens == 3


def test_a_blocked_stream_reports_usage_if_asked(url):
    request = {"messages": [user("swordfish")], "stream_options": {"include_usage": True}}
    with client(url) as api:
        *_, last = api.chat.completions.create(**ASK | request, stream=True)
    assert (last.choices, last.usage.total_tokens) == ([], 0)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Started(Exception):
    pass


def start(**settings):
    def ready(url):
        raise Started

    serve(Setup(**settings), ready)


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return free_port()


@pytest.mark.parametrize(
    ("host", "target"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "LOCALHOST"),
        ("localhost", "127.0.0.1"),
        ("127.0.0.1", "0.0.0.0"),
    ],
)
def test_a_server_that_would_call_itself_does_not_start(provider, monkeypatch, port, host, target):
    own, other = f"http://{target}:{port}/v1", f"{provider.url}/v1"
    usual = {"host": host, "port": port, "inputs": [terms()]}
    monkeypatch.setenv("OPENAI_BASE_URL", own)
    for upstream in (own, "openai"):
        with pytest.raises(faircall.InputError, match=r"The upstream .* own address"):
            start(**usual, upstream=upstream)
    with pytest.raises(faircall.InputError, match=r"The model of rules .* own address"):
        start(**usual, upstream=other, checks=[rules(model="openai/judge")])
    with pytest.raises(Started):
        start(**usual, upstream=other)


def test_a_server_on_every_address_owns_loopback_too():
    with pytest.raises(faircall.InputError, match="own address"):
        refuse_own_address("The upstream", "http://localhost/v1", [("0.0.0.0", 80)])
    refuse_own_address("The upstream", "https://localhost/v1", [("0.0.0.0", 80)])


def test_a_loop_through_two_proxies_ends_at_once(proxy):
    port = free_port()
    second = proxy(upstream=f"http://127.0.0.1:{port}/v1")
    command = ("--input", "terms.yaml", "--upstream", f"{second}/v1", "--port", str(port))
    with serve_command(*command) as (_, first):
        with client(first) as api, pytest.raises(openai.APIStatusError) as raised:
            api.with_options(max_retries=2).chat.completions.create(**ASK)
        assert (raised.value.status_code, raised.value.code) == (508, "loop")
        assert 'faircall_responses_total{code="508"} 2.0' in fetch(first, "/metrics")[1]
