"""Cases and logs read the same message forms, and differ in what they refuse."""

import json
from pathlib import Path

import pytest

import faircall
from faircall.core.messages import Message
from faircall.datasets.cases import load_cases
from faircall.mine import mine
from tests.samples import SEARCH, write_cases

TOOLS = faircall.load(SEARCH)
HI = {
    "OpenAI": {"role": "user", "content": "Hi"},
    "Responses": {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
    "Anthropic": {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    "ShareGPT": {"from": "human", "value": "Hi"},
    "OpenTelemetry": {"role": "user", "parts": [{"type": "text", "content": "Hi"}]},
}


def last_mined(turn):
    log = write_cases("log.jsonl", [{"messages": [turn, {"role": "user", "content": "Rain?"}]}])
    mine(log, "out.jsonl", rank=False)
    return json.loads(Path("out.jsonl").read_text().splitlines()[-1])


@pytest.mark.parametrize("form", HI)
def test_a_case_and_a_log_read_a_turn_alike(form):
    [case] = load_cases(TOOLS, [{"input": "Rain?", "context": [HI[form]]}])
    assert case.context == (Message("user", "Hi"),)
    assert last_mined(HI[form])["id"] == case.id


def test_a_case_refuses_an_image_and_a_log_marks_its_place():
    turn = {"role": "user", "content": ["Look", {"type": "image_url", "image_url": {"url": "x"}}]}
    with pytest.raises(faircall.InputError, match="a part that is not text"):
        load_cases(TOOLS, [{"input": "Rain?", "context": [turn]}])
    assert last_mined(turn)["context"] == [{"role": "user", "content": "Look\n[image]"}]
