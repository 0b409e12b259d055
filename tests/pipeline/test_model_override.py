"""Naming another model keeps a file's address for the same provider, and only for that one.

`provider` stands at every provider's usual address, and `private` at the file's own.
"""

import pytest

import faircall
from tests.fake import Provider
from tests.samples import JUDGE, SEARCH, write_cases, write_definition

OTHER = "anthropic/claude-haiku-5-5"


@pytest.fixture
def private(provider, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "our-own-key")
    with Provider() as server:
        settings = {"base_url": f"{server.url}/open/v1", "api_key_env": "OUR_KEY"}
        model = {"name": "org/small", "temperature": 0.5, **settings}
        cases = [{"input": f"text {n}", "expected": 1 + 4 * (n % 2)} for n in range(60)]
        write_definition("j.yaml", JUDGE, model=model, cases=write_cases("c.jsonl", cases))
        write_definition("t.yaml", SEARCH, model=model)
        write_definition("public.yaml", JUDGE, model="openai/large")
        write_cases("new.jsonl", [{"input": "unlabelled"}])
        write_cases("log.jsonl", [[{"role": "user", "content": "Hi"}]])
        yield server


@pytest.mark.parametrize(
    "command",
    [
        "decide j.yaml text --model openai/large",
        "decide j.yaml text --model large",
        "eval j.yaml --model openai/large --model openai/medium",
        "mine log.jsonl --out m.jsonl --ranker j.yaml --model openai/large",
        "mine log.jsonl --out m.jsonl --tool t.yaml --model openai/large",
        "mine log.jsonl --out m.jsonl --tool t.yaml --model large",
        "mine log.jsonl --out m.jsonl --tool t.yaml --no-rank --criterion public.yaml",
        "improve j.yaml --out new.yaml --max-calls 150 --model openai/large",
        "improve j.yaml --out new.yaml --max-calls 400 --writer openai/large",
    ],
)
def test_the_same_provider_keeps_the_address_and_settings(cli, provider, private, command):
    assert cli(*command.split()).status == 0
    assert provider.requests == []
    assert "large" in {seen.model for seen in private.requests}
    assert {seen.headers["authorization"] for seen in private.requests} == {"Bearer our-own-key"}
    assert private.requests[0].body["temperature"] == 0.5


@pytest.mark.parametrize("model", [OTHER, {"name": "openai/gpt-6-luna", "base_url": None}])
def test_a_ranker_can_ask_for_another_address_than_the_tools(cli, provider, private, model):
    ranker = write_definition("r.yaml", JUDGE, model=model)
    cli("mine", "log.jsonl", "--out", "m.jsonl", "--tool", "t.yaml", "--ranker", ranker)
    assert (len(provider.requests), private.requests) == (1, [])


def test_an_improved_definition_keeps_the_address(private):
    start = faircall.load("j.yaml").replace(model="openai/large")
    faircall.improve(start, max_calls=150).save("new.yaml")
    saved = faircall.load("new.yaml").model
    assert (saved.name, saved.base_url) == ("openai/large", f"{private.url}/open/v1")


@pytest.mark.parametrize(
    "model", [OTHER, {"name": OTHER}, {"name": "openai/gpt-6-luna", "base_url": None}]
)
def test_another_provider_or_address_gets_nothing_of_the_files(provider, private, model):
    faircall.load("j.yaml").replace(model=model).decide("text")
    [seen] = provider.requests
    assert private.requests == []
    assert "our-own-key" not in str(list(seen.headers.items()))
    assert seen.body.get("temperature") != 0.5


def test_a_mapping_changes_only_the_settings_that_it_names(provider, private):
    faircall.load("j.yaml").replace(model={"name": "openai/large", "temperature": 1}).decide("text")
    assert [(seen.model, seen.body["temperature"]) for seen in private.requests] == [("large", 1)]


def test_an_embedded_model_is_not_taken_for_an_id_on_the_server(private):
    model = faircall.load("j.yaml").replace(model="local").model
    assert (model.name, model.base_url) == ("local", None)
