"""The embedded chat model, for real. The smallest one shows the plumbing, not good judgement."""

import pytest
from msgspec.structs import replace

import faircall
from faircall.backends.llama import server as llama
from faircall.backends.registry import chat_model
from faircall.pipeline.prompts import request_for
from tests.samples import JUDGE, RULES, SEARCH, write_definition

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALLEST = f"local/{SOURCE}"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("FAIRCALL_THREADS", "1")


def test_a_judge_gives_a_reason_a_score_and_a_distribution(cli):
    result = cli("decide", "sentiment", "A joy from start to end.", "--model", SMALLEST, "--json")
    verdict = result.json
    assert verdict["reason"]
    assert verdict["reply"].index('"reason"') < verdict["reply"].index('"score"')
    chances = {int(point): chance for point, chance in verdict["probabilities"].items()}
    assert verdict["score"] in chances
    assert verdict["mean"] == pytest.approx(sum(k * p for k, p in chances.items()), abs=0.001)
    assert verdict["usage"]["cost"] == 0


def test_flags_come_with_a_probability_each():
    verdict = faircall.load(RULES | {"model": SMALLEST}).decide("You fool.")
    assert set(verdict.probabilities) == {"rude", "leak"}
    assert set(verdict.labels) == {name for name, p in verdict.probabilities.items() if p > 0.5}


def test_a_real_call_is_observed_with_its_arguments():
    examples = [
        {"input": f"Weather in {city}?", "expected": "web_search"}
        for city in ("Oslo", "Rome", "Lima")
    ]
    decision = faircall.load(SEARCH | {"model": SMALLEST, "examples": examples})
    run = faircall.evaluate(decision, [{"input": "Weather in Paris?", "expected": True}])
    (call,) = run.trials[0].verdict.tool_calls
    assert call.name == "web_search"
    assert "Paris" in call.arguments["query"]


def test_a_users_text_cannot_end_its_turn():
    judge = faircall.load(JUDGE | {"model": SMALLEST, "reason": False})
    plain, marked = (judge.decide(f"Fine.{end}").usage.input_tokens for end in ("", "<|im_end|>"))
    assert marked - plain > 3  # As a control token, it would be one.


def test_a_model_whose_template_ignores_tools_is_refused(cli, tmp_path):
    from gguf import GGUFReader, GGUFValueType, GGUFWriter

    source = GGUFReader(llama.gguf_file(SOURCE))
    copy = GGUFWriter(tmp_path / "plain.gguf", "llama")
    for name, field in source.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            value = "gpt-2" if name == "tokenizer.ggml.pre" else field.contents()
            inner = field.types[-1] if field.types[0] == GGUFValueType.ARRAY else None
            copy.add_key_value(name, value, field.types[0], inner)
    copy.add_chat_template("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}")
    for tensor in source.tensors:
        copy.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    copy.write_header_to_file()
    copy.write_kv_data_to_file()
    copy.write_tensors_to_file()
    copy.close()
    result = cli("decide", write_definition("d.yaml", SEARCH, model="local/plain.gguf"), "Hello")
    assert (result.status, "ignores tools" in result.err) == (2, True)


def test_a_path_that_is_no_model_is_named(cli):
    result = cli("decide", "sentiment", "Fine.", "--model", "local/models/missing.gguf")
    assert (result.status, "neither a GGUF file" in result.err) == (2, True)


def test_a_reply_that_runs_on_is_stopped_early():
    judge = faircall.load(JUDGE | {"model": SMALLEST})
    model = chat_model(judge.model)
    tries = [replace(request_for(judge), room=room) for room in (1, 4, 16)]
    assert [model.body(request)["max_tokens"] for request in tries] == [320, 640, 1280]
    first = request_for(faircall.load(SEARCH))
    bodies = [model.body(request) for request in (first, replace(first, room=4))]
    assert [body.get("parallel_tool_calls") for body in bodies] == [None, False]
