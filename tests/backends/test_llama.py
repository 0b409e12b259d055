"""The embedded chat model, for real. The smallest one shows the plumbing, not good judgement."""

import pytest
from msgspec.structs import replace

import faircall
from faircall.backends import hub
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
    # Without examples this model means no score at all, and so has no distribution.
    examples = [{"input": "Dull.", "expected": 1}, {"input": "Superb.", "expected": 5}]
    judge = write_definition("judge.yaml", JUDGE, model=SMALLEST, examples=examples)
    result = cli("decide", judge, "A joy from start to end.", "--json")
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


def write_copy(path, **split):
    """The smallest model, with a chat template that ignores tools."""
    from gguf import GGUFReader, GGUFValueType, GGUFWriter

    source = GGUFReader(llama.gguf_file(SOURCE))
    copy = GGUFWriter(path, "llama", **split)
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


def test_a_repository_in_shards_loads(monkeypatch, tmp_path):
    (remote := tmp_path / "remote").mkdir()
    write_copy(remote / "tiny-q8_0.gguf", split_max_tensors=100)
    names = ["mmproj-q8_0.gguf", *(file.name for file in remote.iterdir())]
    assert len(names) == 1 + 3
    monkeypatch.setattr(llama, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(hub, "file_names", lambda repository: names)
    monkeypatch.setattr(hub, "fetch", lambda _, name: (remote / name).rename(tmp_path / name))
    judge = faircall.load(JUDGE | {"model": "local/ours/tiny-GGUF", "reason": False})
    assert judge.decide("Fine.").score in range(1, 6)
    # Fetching again would fail, as the files have moved.
    assert llama.gguf_file("ours/tiny-GGUF").name == "tiny-q8_0-00001-of-00003.gguf"


def test_a_model_whose_template_ignores_tools_is_refused(cli, tmp_path):
    write_copy(tmp_path / "plain.gguf")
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
