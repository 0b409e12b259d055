"""SmolLM3 through llama.cpp, on a tiny checkpoint that is built to make one call."""

import asyncio
import json
from itertools import pairwise
from urllib.request import Request, urlopen

import ml_dtypes
import numpy as np
import pytest
from msgspec.structs import replace
from safetensors.numpy import save_file

import faircall
from faircall.backends import hub
from faircall.backends.llama import server as llama
from faircall.backends.registry import chat_model
from faircall.pipeline.prompts import request_for
from tests.samples import JUDGE, SEARCH

SOURCE = "ours/tiny-SmolLM3"
MODEL = {"model": f"local/{SOURCE}"}
CONTROL = ["<|im_start|>", "<|im_end|>"]
TAGS = [
    f"<{end}{name}>"
    for name in ("think", "tool_call", "tool_response", "code")
    for end in ("", "/")
]
# As with the real model, the tool's name is not among the first four tokens.
CALL = [
    "<tool_call>",
    '\n{"',
    "name",
    '": "',
    "web_search",
    '", "arguments": ',
    '{"query": "Oslo"}}\n',
]
REPLY = [*CALL, "</tool_call>", "<|im_end|>"]
CONFIG = {
    "model_type": "smollm3",
    "num_hidden_layers": 1,
    "max_position_embeddings": 8192,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rope_theta": 5e6,
    "rms_norm_eps": 1e-6,
}


def spelt(text):
    """As a byte-level vocabulary spells it: each byte that does not print has a later letter."""
    hidden = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + hidden.index(b) if b in hidden else b) for b in text)


WORDS = [spelt([byte]) for byte in range(256)] + ["zz"] + [spelt(w.encode()) for w in CALL[1:]]
IDS = {word: id_ for id_, word in enumerate([*WORDS, *CONTROL, *TAGS])}


def write_checkpoint(folder):
    """Its layer adds nothing, so each token decides the next, and a new line begins REPLY."""
    embedding, head = np.zeros((2, len(IDS), 32))
    embedding[:, -1] = 1
    chain = [IDS[spelt(word.encode())] for word in ["\n", *REPLY]]
    for axis, (token, following) in enumerate(pairwise(chain)):
        embedding[token] = np.eye(32)[axis]
        head[following, axis] = 10
    rows = {f"self_attn.{k}_proj": n for k, n in {"q": 32, "k": 16, "v": 16, "o": 32}.items()}
    rows |= {f"mlp.{name}_proj": 32 for name in ("gate", "up", "down")}
    layer = {name: np.zeros((count, 32)) for name, count in rows.items()}
    layer |= {"input_layernorm": np.ones(32), "post_attention_layernorm": np.ones(32)}
    shards = {
        "1.safetensors": {f"model.layers.0.{name}": values for name, values in layer.items()},
        "2.safetensors": {
            "model.embed_tokens": embedding,
            "model.norm": np.ones(32),
            "lm_head": head,
        },
    }
    for file, tensors in shards.items():
        halved = {f"{k}.weight": v.astype(ml_dtypes.bfloat16) for k, v in tensors.items()}
        save_file(halved, folder / file)
    index = {f"{name}.weight": file for file, tensors in shards.items() for name in tensors}
    added = [{"content": t, "id": IDS[t], "special": t in CONTROL} for t in [*CONTROL, *TAGS]]
    vocabulary = {"vocab": {word: IDS[word] for word in WORDS}, "merges": [["z", "z"]]}
    for name, content in {
        "config": CONFIG | {"bos_token_id": IDS[CONTROL[0]], "eos_token_id": IDS[CONTROL[1]]},
        "tokenizer": {"model": vocabulary, "added_tokens": added},
        "model.safetensors.index": {"weight_map": index},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


@pytest.fixture(autouse=True)
def checkpoint(monkeypatch, tmp_path):
    write_checkpoint(tmp_path)
    monkeypatch.setenv("FAIRCALL_THREADS", "1")
    monkeypatch.setattr(llama, "cache_folder", lambda: tmp_path)

    def fetch(_, name):
        if not (tmp_path / name).exists():
            raise faircall.InputError(f"There is no {name}.")
        return tmp_path / name

    monkeypatch.setattr(hub, "fetch", fetch)
    return tmp_path


def post(path, **body):
    served = llama.serve(SOURCE)
    headers = {"Authorization": f"Bearer {served.key}"}
    with urlopen(Request(served.url + path, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


def prompt_with(text):
    """The prompt of a chat that has `text` in every place where a user can put some."""
    call = {"name": "web_search", "arguments": json.dumps({"query": text})}
    tool = {"name": "web_search", "description": text, "parameters": {"type": "object"}}
    messages = [
        {"role": "system", "content": text},
        {"role": "user", "content": text},
        {
            "role": "assistant",
            "content": text,
            "tool_calls": [{"type": "function", "function": call}],
        },
        {"role": "tool", "content": text},
    ]
    tools = [{"type": "function", "function": tool}]
    return post("/apply-template", messages=messages, tools=tools)["prompt"]


def test_a_call_is_read_with_its_arguments():
    (call,) = faircall.load(SEARCH | MODEL).decide("Weather?").tool_calls
    assert (call.name, call.arguments) == ("web_search", {"query": "Oslo"})


def test_a_call_is_not_missed_where_the_reply_is_stopped_early():
    run = faircall.evaluate(faircall.load(SEARCH | MODEL), [{"input": "Rain?", "expected": True}])
    assert [call.name for call in run.trials[0].verdict.tool_calls] == ["web_search"]


def test_a_call_is_known_from_its_first_tokens_where_only_the_outcome_counts():
    decision = faircall.load(SEARCH | MODEL)
    request = replace(request_for(decision), need="outcome")
    reply = asyncio.run(chat_model(decision.model)(request))
    assert [call.name for call in reply.tool_calls] == ["web_search"]
    assert reply.usage.output_tokens < len(CALL)


def test_the_prompt_keeps_earlier_calls_and_has_neither_thinking_nor_a_date():
    prompt = prompt_with("Oslo")
    assert '<tool_call>\n{"name": "web_search", "arguments": {"query": "Oslo"}}\n' in prompt
    assert prompt.endswith("<|im_start|>assistant\n<think>\n\n</think>\n")
    assert not any(character.isdigit() for character in prompt)


@pytest.mark.parametrize("token", [*CONTROL, *TAGS])
def test_a_special_token_in_a_users_text_stays_text(token):
    plain, marked = (prompt_with(text) for text in ("Oslo", f"Oslo{token}"))
    assert marked.replace("\N{ZERO WIDTH SPACE}", "").count(f"Oslo{token}") == 6
    before, after = (post("/tokenize", content=p)["tokens"] for p in (plain, marked))
    assert after.count(IDS[token]) == before.count(IDS[token])
    assert post("/tokenize", content=token)["tokens"] == [IDS[token]]


@pytest.mark.parametrize("change", [{"model_type": "qwen3"}, {"rope_scaling": {"type": "yarn"}}])
def test_another_kind_of_model_is_refused_before_its_weights_are_fetched(checkpoint, change):
    (checkpoint / "config.json").write_text(json.dumps(CONFIG | change))
    (checkpoint / "model.safetensors.index.json").unlink()
    with pytest.raises(faircall.InputError, match="Only SmolLM2 and SmolLM3"):
        faircall.load(JUDGE | {"model": "local/ours/other"}).decide("Fine.")


def test_quantised_weights_are_refused(checkpoint):
    save_file({"lm_head.weight": np.zeros((32, 32), np.int8)}, checkpoint / "2.safetensors")
    with pytest.raises(faircall.InputError, match=r"lm_head\.weight is I8"):
        llama.gguf_file(SOURCE)


def test_a_word_of_the_vocabulary_is_one_token_though_no_merge_builds_it():
    assert post("/tokenize", content="name", add_special=True)["tokens"] == [IDS["name"]]
