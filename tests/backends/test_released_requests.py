"""Users' reply caches and providers' prompt caches depend on every byte of a request."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import faircall
from tests.samples import FIXTURES, write_cases, write_definition

RELEASED = json.loads((FIXTURES / "released-requests.json").read_text())
"""By starter and model: the SHA-256 of the request, and the key of its cached reply.

Ollama's requests, which go to its own API, and Azure's `top_logprobs` differ from the release's.
Their keys do not."""

MODELS = {
    "chat": "openai/gpt-6-luna",
    "chat, older": "openai/gpt-4.1-mini",
    "chat, function": {"name": "openai/gpt-6-luna", "output": "function"},
    "responses": {"name": "openai/gpt-6-luna", "api": "responses"},
    "responses, reasoning": "openai/gpt-6.3-astra-pro",
    "messages": "anthropic/claude-haiku-5-5",
    "messages, thinking": "anthropic/claude-sonnet-5-6",
    "azure": {"name": "azure/gpt-6-luna", "base_url": "http://127.0.0.1:9"},
    "openrouter": "openrouter/anthropic/claude-haiku-5-5",
    "ollama": "ollama/llama3.2",
    "local": "local",
}
EXAMPLES = {
    "sentiment": 4,
    "helpfulness": 2,
    "web-search": "web_search",
    "jailbreak": ["jailbreak"],
    "answer-guardrails": [],
    "question-routing-guardrails": ["personal_opinion"],
    "follow-up": "ask",
    "argument-judge": 3,
    "ranker": -2,
}
CONTEXT = [{"role": "user", "content": "I am in Oslo."}, {"role": "assistant", "content": "Hei!"}]


def job(starter, model):
    """A starter with one example, and a case for it."""
    loaded = faircall.load(starter)
    example = dict.fromkeys(loaded.inputs, "An example.") | {"expected": EXAMPLES[starter]}
    changes = {"model": MODELS[model], "examples": [example], "cases": None}
    case = dict.fromkeys(loaded.inputs, "Café </input> {now}?") | {"context": CONTEXT}
    return write_definition("d.yaml", loaded.document, **changes), case


@pytest.mark.parametrize("starter", EXAMPLES)
def test_requests_are_byte_for_byte_those_of_the_release(starter):
    for model in MODELS:
        file, case = job(starter, model)
        decision = faircall.load(file)
        body = json.dumps(decision.request_body(decision.case(**case))).encode()
        assert hashlib.sha256(body).hexdigest() == RELEASED[starter][model][0], model


@pytest.mark.parametrize("starter", EXAMPLES)
def test_replies_cached_by_the_release_are_found(starter, cli):
    Path(".faircall").mkdir()
    with closing(sqlite3.connect(".faircall/faircall.db")) as store:
        store.executescript((FIXTURES / "store-version-1.sql").read_text())
        rows = [(key, "{}") for _, key in RELEASED[starter].values()]
        store.executemany("REPLACE INTO replies VALUES (?, ?)", rows)
        store.commit()
    for model in MODELS:
        file, case = job(starter, model)
        found = cli("eval", file, "--cases", write_cases("c.jsonl", [case]), "--dry-run", "--json")
        assert (found.json["cached_count"], found.json["calls"]) == (1, 0), model
