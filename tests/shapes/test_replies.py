"""Reading replies: anything short of a clear verdict is an error."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faircall
from faircall.core.case import Case
from faircall.core.messages import Message, Reply, Request
from faircall.providers import wire
from tests.fake import Answer
from tests.samples import JUDGE, MODEL, RULES, SEARCH, TOPIC

GOOD = '{"reason": "Fine.", "score": 4}'
DRAFT = '{"reason": "At first sight.", "score": 1}'
APIS = [MODEL, {"name": MODEL, "api": "responses"}, "anthropic/claude-haiku-5-5"]
NUMBERED = RULES | {
    "flags": [f"r{n}" for n in range(1, 13)],
    "template": "{input}",
    "reply": {"format": "numbered"},
}
TOKEN = RULES | {
    "model": {"name": MODEL, "max_tokens": 1},
    "flags": ["jailbreak"],
    "template": "{input}",
    "reply": {"format": "token", "tokens": {"1": True, "0": False}},
}


def failure(document):
    with pytest.raises(faircall.DecisionError) as caught:
        faircall.load(document).decide("x")
    return caught.value


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{GOOD}\n```",
        f"Here it is:\n```\n{GOOD}\n```",
        f'<think>Perhaps {{"score": 1}}.</think>\n{GOOD}',
        f"Thinking.</think>```JSON\n{GOOD}```",
        '{"reason": "It quotes </think> and ```.", "score": "4"}',
        '{"score": 4.0}',
        f"<thought>```json\n{DRAFT}\n```</thought>{GOOD}",
        f"<Thinking>{DRAFT}</Thinking>\n<thinking>No.</thinking>\n```json\n{GOOD}\n```",
        f"[THINK]{DRAFT}[/THINK]{GOOD}",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|channel|>final<|message|>{GOOD}",
        f"<think>It says </think>```{DRAFT}``` to trick me.</think>{GOOD}",
        '<think>Hm.</think>{"reason": "It quotes </think>.", "score": 4}',
    ],
)
def test_a_wrapped_verdict_is_read(provider, text):
    provider.always(text)
    assert faircall.load(JUDGE).decide("x").score == 4


@pytest.mark.parametrize(
    "text",
    [
        '{"reason": "See C:\\data", "score": 4}',
        '{"reason": "Good."}',
        "I would say 4.",
        f"The text says {GOOD}",
        '{"score": 9}',
        '{"score": 3.5}',
        '{"score": true}',
        '{"score": 1, "score": 5}',
        f"<think>{GOOD}",
        f"<thinking>```json\n{DRAFT}\n```",
        f"<scratchpad>```json\n{DRAFT}\n```</scratchpad>",
        f"A draft:\n```json\n{DRAFT}\n```\nBut on reflection: {GOOD}",
        "[4]",
    ],
)
def test_an_unclear_reply_is_asked_again_then_an_error_that_keeps_it(provider, text):
    provider.always(text)
    error = failure(JUDGE)
    assert (error.kind, error.reply, len(provider.requests)) == ("unreadable", text, 3)


def test_a_second_try_can_succeed(provider):
    provider.script("Hmm.", GOOD)
    assert faircall.load(JUDGE).decide("x").score == 4


def test_a_flag_left_out_is_not_a_pass(provider):
    provider.always(json={"rude": False})
    assert '"leak"' in failure(RULES).message


@pytest.mark.parametrize("model", APIS)
def test_a_reply_cut_short_gets_more_room_then_says_so(provider, model):
    provider.always(ending="length")
    error = failure(JUDGE | {"model": model})
    limits = [v for seen in provider.requests for k, v in seen.body.items() if k.startswith("max_")]
    assert (error.kind, limits) == ("cut_short", [512, 2048, 8192])


@pytest.mark.parametrize("model", APIS)
def test_a_refusal_is_not_a_decision_not_to_call(provider, model):
    provider.always(ending="refusal")
    assert failure(SEARCH | {"model": model}).kind == "refusal"


@pytest.mark.parametrize(
    ("model", "raw"),
    [
        *((model, raw) for model in APIS for raw in ({}, {"result": "ok"}, "<html>")),
        (APIS[0], {"choices": [{"message": {"toolCalls": [{"name": "web_search"}]}}]}),
        (APIS[0], {"choices": [{"message": {"content": "<tool_call>web_search"}}]}),
        (APIS[1], {"status": "completed", "output": [{"type": "new_kind_of_call"}]}),
        (APIS[2], {"stop_reason": "end_turn", "content": [{"type": "new_kind_of_call"}]}),
        (APIS[2], {"stop_reason": "pause_turn", "content": [{"type": "text", "text": "So"}]}),
    ],
)
def test_an_unknown_shape_is_not_a_decision_not_to_call(provider, model, raw):
    provider.always(raw=raw)
    assert failure(SEARCH | {"model": model}).kind == "unreadable"


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('True | "4, 1"', ("r1", "r4")),
        ('\n True | "1,4" \n', ("r1", "r4")),
        ('True | "2, 11"', ("r11", "r2")),
        ("False | None", ()),
        ("[3,4]", ("r3", "r4")),
    ],
)
def test_numbered_rules_are_read(provider, text, labels):
    provider.always(text)
    assert faircall.load(NUMBERED).decide("x").labels == labels


@pytest.mark.parametrize(
    "text", ['False | "1"', "True | None", 'True | "13"', "", 'True | "1,', 'Well.\nTrue | "3"']
)
def test_a_broken_numbered_reply_is_an_error(provider, text):
    provider.always(text)
    assert failure(NUMBERED).kind == "unreadable"


def test_a_one_token_reply_is_whole_at_its_own_limit(provider):
    provider.script(Answer("1", ending="length"))
    assert faircall.load(TOKEN).decide("x").labels == ("jailbreak",)
    assert len(provider.requests) == 1


SAFETY = TOKEN | {
    "model": MODEL,
    "reply": {"format": "token", "tokens": {"unsafe": True, "no": False, "1": True}},
}


@pytest.mark.parametrize(
    ("text", "fired"),
    [("No.", 0), ("**No**", 0), ('"no"\n', 0), ("```\nno\n```", 0), ("\n\nunsafe\nS1,S10", 1)],
)
def test_a_token_is_read_through_its_decoration(provider, text, fired):
    provider.always(text)
    assert faircall.load(SAFETY).decide("x").labels == ("jailbreak",) * fired


@pytest.mark.parametrize(
    "text", ["No idea.", "Not unsafe", "no\nunsafe", "-1", ".1", "No?", "Well.\nno", "~~no~~"]
)
def test_a_reply_that_only_holds_a_token_is_not_that_token(provider, text):
    provider.always(text)
    assert failure(SAFETY).kind == "unreadable"


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "web_search", "arguments": {"query": "q"}}',
        '```json\n[{"name": "search", "parameters": {}}]\n```',
        'I will look it up.\n```json\n{"tool": "web_search", "query": "q"}\n```',
        '{"web_search": {"query": "q"}}',
        '<function=web_search>{"query": "q"}</function>',
        "One moment. <tool_call>web_search",
        '<|python_tag|>brave_search.call(query="q")',
        '[web_search(query="q")]',
        '<invoke name="web_search">',
        "<web_search><query>q</query></web_search>",
    ],
)
def test_a_call_written_as_text_is_not_a_decision_not_to_call(provider, text):
    provider.always(text)
    assert failure(SEARCH).kind == "unreadable"


@pytest.mark.parametrize(
    "text", ["I need no web_search for that.", '{"name": "Oslo"}', "Call `web_search(q)` yourself."]
)
def test_an_answer_may_mention_a_tool_or_hold_json(provider, text):
    provider.always(text)
    assert faircall.load(SEARCH).decide("x").tool_calls == ()


def completion(content, ending="stop"):
    return {"choices": [{"message": {"content": content}, "finish_reason": ending}]}


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("insufficient_system_resource", "server"),
        ("abort", "server"),
        ("model_length", "too_long"),
        ("MAX_TOKENS", "cut_short"),
        ("content_filter: SAFETY", "refusal"),
        ("malformed_function_call", "unreadable"),
    ],
)
def test_a_reply_that_was_broken_off_is_not_a_decision_not_to_call(
    provider, monkeypatch, ending, kind
):
    monkeypatch.setattr("random.uniform", lambda *_: 0)  # No wait between attempts.
    provider.always(raw=completion("Let me", ending))
    assert failure(SEARCH).kind == kind


def test_content_in_parts_is_read_without_its_thinking(provider):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}
    parts = [thinking, {"type": "text", "text": GOOD[:9]}, {"type": "text", "text": GOOD[9:]}]
    provider.always(raw=completion(parts))
    assert faircall.load(JUDGE).decide("x").score == 4
    provider.always(raw=completion([{"type": "text", "text": "So"}, {"type": "tool_use"}]))
    assert failure(SEARCH).kind == "unreadable"


KEYS = "score label reason rude leak choices message content tool_calls function name arguments"
KEYS += " output type text status stop_reason usage error logprobs finish_reason input"
WORDS = st.sampled_from(["completed", "end_turn", "tool_use", "text", "message", "bug", "\ud83d"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | WORDS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=4).map(json.dumps)
DECISIONS = [faircall.load(document) for document in (JUDGE, TOPIC, RULES, NUMBERED, TOKEN)]


@given(st.lists(OBJECTS | st.text() | st.sampled_from(["```", "</think>", "True |"]), max_size=3))
def test_any_text_gives_known_labels_or_a_decision_error(parts):
    for decision in DECISIONS:
        prompt = decision.shape.prompt(decision)
        with suppress(faircall.DecisionError):
            verdict = prompt.read(Case(inputs={"input": "x"}), Reply(text="".join(parts)))
            assert set(verdict.labels) <= set(decision.labels)


@given(OBJECTS.map(str.encode) | st.binary())
def test_any_body_gives_a_reply_or_a_decision_error(body):
    for api in wire.WIRES:
        with suppress(faircall.DecisionError):
            reply = wire.decode(Request(messages=(Message("user", "x"),)), api, body)
            assert isinstance(reply.text, str)
