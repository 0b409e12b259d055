"""Which requests share a cached reply."""

from pathlib import Path

import pytest

import faircall
from tests.fake import Provider
from tests.samples import JUDGE, MODEL, SEARCH

CASES = [{"input": "a"}, {"input": "b"}]


def run(document, cases=CASES, **options):
    return faircall.evaluate(faircall.load(document), cases, store="store", **options)


def test_a_rerun_is_free_and_keeps_its_latency(provider):
    first = run(JUDGE)
    again = run(JUDGE | {"require": {"mean": "> 1"}}, [case | {"expected": 1} for case in CASES])
    assert (len(provider.requests), again.header.calls, again.header.cost) == (2, 0, 0)
    assert again.figures["average_latency"] == pytest.approx(first.figures["average_latency"])
    assert first.header.cost > 0 and again.figures["average_latency"] > 0


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "Be curt."},
        {"tools": {"web_search": SEARCH["tools"]["web_search"] | {"description": "Other."}}},
        {"model": {"name": MODEL, "temperature": 1}},
        {"model": "openai/gpt-6.1-terra"},
    ],
)
def test_any_change_to_the_request_is_a_new_entry(provider, change):
    assert [run(document).header.calls for document in (SEARCH, SEARCH | change)] == [2, 2]


def test_another_endpoint_is_a_new_entry(provider, monkeypatch):
    run(SEARCH)
    with Provider() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
        run(SEARCH)
    assert len(other.requests) == 2


def test_each_repeat_is_its_own_entry(provider):
    assert [run(JUDGE, repeat=n).header.calls for n in (1, 3, 3)] == [2, 4, 0]


def test_the_cache_can_be_bypassed(provider):
    assert [run(JUDGE, cache=cache).header.calls for cache in (True, False)] == [2, 2]


def test_an_error_is_not_cached(provider):
    provider.always("Hmm.")
    assert run(JUDGE).error_count == 2
    provider.always()
    assert run(JUDGE).error_count == 0


def test_the_library_writes_nothing_without_a_store(provider):
    faircall.load(JUDGE).decide("x")
    faircall.evaluate(faircall.load(JUDGE), CASES)
    assert list(Path().iterdir()) == []
