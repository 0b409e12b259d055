"""YAML would read these labels and terms as numbers, and so change them."""

from pathlib import Path

import pytest

import faircall
from faircall.optimize.saving import revised_yaml

SPELLINGS = ["0012345", "007", "1.10", "2.5", "1e3", "0x1F", "+44", "1_000", "2027-01-04T10:00:00Z"]


def load(text):
    Path("d.yaml").write_text(text)
    return faircall.load("d.yaml")


@pytest.mark.parametrize("term", SPELLINGS)
def test_an_unquoted_term_blocks_what_was_written(term):
    guard = faircall.Guard(load(f"flags:\n  code:\n    terms:\n      - {term}\n"))
    assert guard.check(f"Ask about {term} today.").triggered == ("code",)
    assert guard.check("Ask about 12345, 7, 1000, 31 or 44 today.").allowed


@pytest.mark.parametrize("labels", ["[1.10, 1.1, 007]", "{1.10: New., 1.1: Old., 007: Spy.}"])
def test_unquoted_labels_stay_as_written_wherever_they_are_named(labels):
    decision = load(
        f"choice: {labels}\nthresholds: {{1.10: 0.50}}\nguard: {{block: [007], timeout: 2.50}}\n"
        "examples: [{input: 0042, expected: 1.10}]\n"
    )
    assert list(decision.labels) == ["1.10", "1.1", "007"]
    assert (decision.thresholds, decision.guard.block) == ({"1.10": 0.5}, ("007",))
    assert [(e.text, e.expected) for e in decision.examples] == [("0042", ("1.10",))]


def test_numbers_that_go_to_the_provider_stay_numbers():
    decision = load(
        "model: {name: openai/gpt-6-luna, max_tokens: 1_000, extra_body: {top_p: 0.50}}\n"
        "tools: [{name: buy, parameters: {type: object, properties: {n: {enum: [1.50]}}}}]\n"
    )
    assert (decision.model.max_tokens, decision.model.extra_body) == (1000, {"top_p": 0.5})
    assert decision.shape.tools[0].parameters["properties"]["n"] == {"enum": [1.5]}


def test_an_improved_file_keeps_such_labels_in_their_order():
    start = load("# Versions\nchoice:\n  1.10: New.\n  007: Spy.  # Rare\n  other: Else.\n")
    text = revised_yaml(start.replace(choice=start.labels | {"007": "An agent."}), Path())
    assert list(load(text).labels.items()) == [
        ("1.10", "New."),
        ("007", "An agent."),
        ("other", "Else."),
    ]
    assert "# Versions" in text
    assert "# Rare" in text
