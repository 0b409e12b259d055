"""A prompt that a server cut never gives a verdict. `tests/servers` shows it on the real ones."""

import pytest
from aiohttp import web

import faircall
from tests.fake import Answer, Provider
from tests.guards import by_word, rules
from tests.samples import JUDGE, SEARCH

OLLAMA = {"model": "ollama/small"}
LLAMA = {"Server": "llama.cpp"}


def kind_of_error(document, text="x"):
    with pytest.raises(faircall.DecisionError) as caught:
        faircall.load(document).decide(text)
    return caught.value.kind


def with_page(path, content):
    async def page(request):
        return web.json_response(content)

    return Provider(lambda app, _: app.router.add_get(path, page))


def test_ollama_gets_a_text_whole_until_it_says_that_it_does_not_fit(provider):
    provider.ollama_context = 2000
    provider.respond(by_word)
    guard = faircall.Guard(rules(**OLLAMA))
    assert guard.check("語" * 5000).allowed and len(provider.requests) == 1
    assert guard.check("SECRET " + "word " * 4000).triggered == ("leak",)
    long_turn = [{"role": "user", "content": "x" * 9000}]
    assert guard.check("Hello.", context=long_turn).error.kind == "too_long"
    assert kind_of_error(JUDGE | OLLAMA, "word " * 4000) == "too_long"


def test_a_reply_that_ollamas_context_cut_is_told_from_one_at_its_limit(provider):
    provider.always(ending="length", usage=(4090, 6))
    assert (kind_of_error(JUDGE | OLLAMA), len(provider.requests)) == ("too_long", 1)
    provider.always(ending="length")
    assert kind_of_error(JUDGE | OLLAMA) == "cut_short"


def test_extra_keys_reach_ollama_where_it_reads_them(provider):
    extra = {"seed": 7, "stop": "END", "keep_alive": 60, "options": {"num_ctx": 8192}}
    model = {"name": "ollama/small", "extra_body": extra, "reasoning_effort": "none"}
    faircall.load(JUDGE | {"model": model}).decide("x")
    body = provider.requests[0].body
    ours = {"num_predict": 512, "temperature": 0}
    assert body["options"] == ours | {"seed": 7, "stop": ["END"], "num_ctx": 8192}
    assert (body["keep_alive"], body["think"]) == (60, False)


@pytest.mark.parametrize(("page", "score"), [("/ollama/api/version", 2), ("/gateway", 1)])
def test_ollama_at_a_plain_address_is_asked_on_its_own_api_if_it_has_one(page, score):
    cut = {"choices": [{"message": {"content": '{"score": 1}'}}], "system_fingerprint": "fp_ollama"}
    with with_page(page, {"version": "0.24.0"}) as server:
        server.strict = False
        server.respond(lambda seen: Answer(raw=cut) if seen.api == "chat" else {"score": 2})
        model = {"name": "small", "base_url": f"{server.url}/ollama/v1"}
        assert faircall.load(JUDGE | {"model": model}).decide("x").score == score


def test_a_template_that_ignores_tools_is_refused_until_it_is_changed():
    props = {"chat_template_caps": {"supports_tools": False}}
    with with_page("/open/props", props) as server:
        server.always(headers=LLAMA)
        model = {"model": {"name": "small", "base_url": f"{server.url}/open/v1"}}
        assert faircall.load(JUDGE | model).decide("x").score == 1
        search = faircall.load(SEARCH | model)
        with pytest.raises(faircall.InputError, match="ignores tools"):
            search.decide("x")
        props["chat_template_caps"]["supports_tools"] = True
        assert search.decide("x").reply == "ok"


def test_a_reply_for_which_llama_server_shifted_its_context_is_no_verdict():
    with with_page("/open/props", {"default_generation_settings": {"n_ctx": 1024}}) as server:
        judge = JUDGE | {"model": {"name": "small", "base_url": f"{server.url}/open/v1"}}
        server.script(*(Answer(usage=(1000, written), headers=LLAMA) for written in (24, 25)))
        assert faircall.load(judge).decide("x").score == 1
        assert kind_of_error(judge) == "too_long"


def test_a_server_that_counts_fewer_tokens_than_words_has_cut_the_prompt(provider):
    provider.always(usage=(2048, 10))
    assert kind_of_error(JUDGE, "word " * 3000) == "too_long"
    assert faircall.load(JUDGE).decide("word " * 1900).score == 1
