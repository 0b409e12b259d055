"""faircall on real Ollama and llama-server. The model shows the plumbing, not good judgement."""

import math

import openai
import pytest

import faircall
from tests.guards import fetch, rules, serving, terms
from tests.samples import JUDGE, RULES, SEARCH, write_cases, write_definition
from tests.servers import programs
from tests.servers.programs import CONTEXT

SERVERS = ["ollama", "ollama by address", "llama-server"]
TOO_LONG = "word " * (CONTEXT + 200)
SHORT_JUDGE = JUDGE | {"reason": False}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with programs.ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with programs.llama_server(tmp_path_factory.mktemp("llama"), programs.JINJA_TOOLS) as url:
        yield url


@pytest.fixture(scope="module")
def careless_llama(tmp_path_factory):
    """Its template ignores tools, and it drops the start of a prompt to go on writing."""
    home = tmp_path_factory.mktemp("careless")
    with programs.llama_server(home, programs.JINJA_PLAIN, "--context-shift") as url:
        yield url


@pytest.fixture(params=SERVERS)
def model(request):
    url = request.getfixturevalue("llama" if request.param == "llama-server" else "ollama")
    return {"name": "ollama/smol" if request.param == "ollama" else "smol", "base_url": f"{url}/v1"}


def kind_of_error(document, text):
    with pytest.raises(faircall.DecisionError) as caught:
        faircall.load(document).decide(text)
    return caught.value.kind


def test_a_judge_scores_every_case(model):
    cases = [{"input": "A joy.", "expected": 5}, {"input": "Awful.", "expected": 1}]
    run = faircall.evaluate(faircall.load(SHORT_JUDGE | {"model": model}), cases)
    assert (run.error_count, run.notes) == (0, [])
    for trial in run.trials:
        assert trial.verdict.score in range(1, 6)
        assert "smol" in trial.verdict.model_version.lower()
        assert trial.verdict.usage.input_tokens > 40


def test_a_tool_test_observes_a_call_and_its_arguments(model):
    cities = ("Oslo", "Rome", "Lima")
    examples = [{"input": f"Weather in {city}?", "expected": "web_search"} for city in cities]
    decision = faircall.load(SEARCH | {"model": model, "examples": examples})
    (call,) = decision.decide("Weather in Paris?").tool_calls
    assert (call.name, "Paris" in call.arguments["query"]) == ("web_search", True)


def test_a_prompt_that_does_not_fit_gives_no_verdict(model):
    assert kind_of_error(SHORT_JUDGE | {"model": model}, TOO_LONG) == "too_long"


def test_an_earlier_turn_that_does_not_fit_is_not_dropped(model):
    turns = [{"role": "user", "content": TOO_LONG}, {"role": "assistant", "content": "I see."}]
    cases = [{"input": "Hello.", "context": turns}]
    run = faircall.evaluate(faircall.load(SEARCH | {"model": model | {"max_tokens": 8}}), cases)
    assert [trial.error.kind for trial in run.errors] == ["too_long"]


def nearly_full(model):
    """A text whose prompt fits the context, with no room for a whole verdict."""
    used = faircall.load(SHORT_JUDGE | {"model": model}).decide("word").usage.input_tokens
    return " ".join(["word"] * (CONTEXT - used - 2))


def test_a_prompt_that_leaves_the_reply_no_room_gives_no_verdict(model):
    assert kind_of_error(SHORT_JUDGE | {"model": model}, nearly_full(model)) == "too_long"


def test_a_context_shift_gives_no_verdict(careless_llama):
    model = {"name": "smol", "base_url": f"{careless_llama}/v1"}
    assert kind_of_error(SHORT_JUDGE | {"model": model}, nearly_full(model)) == "too_long"


@pytest.mark.parametrize(("server", "name"), [("careless_llama", "smol"), ("ollama", "plain")])
def test_a_template_that_ignores_tools_is_refused(request, cli, server, name):
    model = {"name": name, "base_url": f"{request.getfixturevalue(server)}/v1", "max_tokens": 8}
    cases = write_cases("cases.jsonl", [{"input": "Good morning.", "expected": False}])
    result = cli("eval", write_definition("d.yaml", SEARCH, model=model, cases=cases))
    assert (result.status, "ignores tools" in " ".join(result.err.split())) == (2, True)


def test_an_unknown_model_stops_the_run(ollama):
    model = {"name": "ollama/missing", "base_url": ollama}
    assert kind_of_error(JUDGE | {"model": model}, "x") == "unknown_model"


def test_a_model_that_cannot_think_is_asked_without(ollama):
    model = {"name": "ollama/smol", "base_url": ollama, "reasoning_effort": "low"}
    run = faircall.evaluate(faircall.load(SHORT_JUDGE | {"model": model}), [{"input": "Fine."}])
    assert run.error_count == 0
    assert "rejects reasoning_effort" in " ".join(run.notes)


@pytest.mark.parametrize("is_taught", [False, True])
def test_ollamas_probabilities_count_only_where_the_model_meant_a_label(ollama, is_taught):
    examples = [{"input": f"Text {n}", "expected": ["rude"] * (n % 2)} for n in range(6)]
    flag = RULES | {"flags": ["rude"], "model": {"name": "ollama/smol", "base_url": ollama}}
    untaught = {"template": "Is this rude? {input}"}
    decision = faircall.load(flag | ({"examples": examples} if is_taught else untaught))
    body = decision.request_body(decision.case(input="hello"))
    tokens = fetch(ollama, "/api/chat", body)[1]["logprobs"]
    value = next(token for token in tokens if token["token"].strip() in ("true", "false"))
    listed = {each["token"]: math.exp(each["logprob"]) for each in [value, *value["top_logprobs"]]}
    true, false = (sum(p for t, p in listed.items() if t.strip() == w) for w in ("true", "false"))
    assert (true + false > 0.5) == is_taught
    wanted = {"rude": pytest.approx(true / (true + false), abs=0.05)} if is_taught else None
    assert decision.decide("hello").probabilities == wanted


def chat(url, text, stream):
    """The content and the ending of a reply, as the official client reads them."""
    request = {"model": "smol", "messages": [{"role": "user", "content": text}], "temperature": 0}
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        reply = client.chat.completions.create(**request, max_tokens=12, stream=stream)
        if not stream:
            return reply.choices[0].message.content, reply.choices[0].finish_reason
        choices = [choice for chunk in reply for choice in chunk.choices]
        return "".join(each.delta.content or "" for each in choices), choices[-1].finish_reason


@pytest.fixture(params=["ollama", "llama"])
def upstream(request):
    return f"{request.getfixturevalue(request.param)}/v1"


@pytest.mark.parametrize("stream", [False, True])
def test_the_proxy_passes_a_clean_reply_and_blocks_a_forbidden_one(upstream, stream):
    question = "What is the capital of France?"
    direct = chat(upstream, question, stream)
    assert "Paris" in direct[0]
    with serving(inputs=[terms()], outputs=[terms()], upstream=upstream) as url:
        assert chat(f"{url}/v1", question, stream) == direct
    secret = rules("secret", flags={"city": {"terms": ["Paris"]}})
    with serving(outputs=[secret], upstream=upstream) as url:
        text, ending = chat(f"{url}/v1", question, stream)
    assert ("Paris" in text, ending) == (False, "content_filter")


def test_the_proxys_guard_reads_all_of_a_text_that_does_not_fit(upstream, provider):
    """The guard is on the real server, and blocks nothing; the fake stands behind the proxy."""
    model = {"name": "smol", "base_url": upstream}
    guard = {"below": 1.5, "timeout": 600, "on_error": "allow"}
    examples = [{"input": "word word", "expected": 5}] * 3
    file = write_definition("g.yaml", SHORT_JUDGE, model=model, guard=guard, examples=examples)
    with serving(inputs=[faircall.load(file)], upstream="openai") as url:
        assert chat(f"{url}/v1", TOO_LONG, stream=False) == ("ok", "stop")
        check = fetch(url, "/v1/check/g", {"input": TOO_LONG})[1]
        assert (check["status"], check["usage"]["input_tokens"] > CONTEXT + 200) == ("pass", True)
    # No window can hold the instructions now, so nothing is read, and nothing may pass.
    unread = faircall.load(file).replace(instructions=TOO_LONG)
    provider.requests.clear()
    with serving(inputs=[unread], upstream="openai") as url:
        assert chat(f"{url}/v1", "Hello.", stream=True)[1] == "content_filter"
    assert provider.requests == []
