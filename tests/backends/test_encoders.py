"""Tiny random checkpoints, against the same transformers written out in float64."""

import json
import math
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import faircall
from faircall.backends.encoders import cache, catalogue, encoder
from faircall.backends.encoders.encoder import load_encoder
from faircall.optimize.saving import save
from tests.samples import write_cases

WIDTH, HEADS, DEPTH = 128, 4, 3
MARKS = ["[UNK]", "[CLS]", "[SEP]", "<|im_start|>", "<|im_end|>"]
WORDS = [*MARKS, *["a", "b", "c", "d", "e", "system", "user", "assistant"]]
CASES = [
    {"input": f"{x} {y} {z}", "expected": x == "a"} for x in "ab" for y in "cde" for z in "cde"
]


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, monkeypatch):
    if "real" not in request.node.name:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def checkpoint(config, shapes):
    draw = np.random.default_rng(1)
    tensors = {
        name: draw.normal("norm.weight" in name.lower(), shape[-1] ** -0.5, shape).astype("f4")
        for name, shape in shapes.items()
    }
    (folder := Path("encoder").absolute()).mkdir()
    save_file(tensors, folder / "model.safetensors")
    config |= {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": DEPTH}
    (folder / "config.json").write_text(json.dumps(config))
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": n, "content": mark, "special": True, **flags} for n, mark in enumerate(MARKS)
        ],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "vocab": {word: n for n, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder), {name: tensor.astype(float) for name, tensor in tensors.items()}


def attention(q, k, v, mask=0):
    scores = np.exp(q @ k.T / math.sqrt(q.shape[1]) + mask)
    return scores / scores.sum(axis=1, keepdims=True) @ v


def bert(width=WIDTH):
    names = ["attention.self.query", "attention.self.key", "attention.self.value"]
    names += ["attention.output.dense", "intermediate.dense", "output.dense"]
    shapes = {"embeddings.word_embeddings.weight": (len(WORDS), width)}
    shapes |= {"embeddings.position_embeddings.weight": (512, width)}
    shapes |= {"embeddings.LayerNorm.weight": (width,), "embeddings.LayerNorm.bias": (width,)}
    for n in range(DEPTH):
        for name in [*names, "attention.output.LayerNorm", "output.LayerNorm"]:
            shapes[f"encoder.layer.{n}.{name}.weight"] = (width,) * (1 + (name in names))
            shapes[f"encoder.layer.{n}.{name}.bias"] = (width,)
    return checkpoint({"model_type": "bert", "layer_norm_eps": 1e-12}, shapes)


def close(found, wanted):
    return np.linalg.norm(found - wanted) < 0.1 * np.linalg.norm(wanted)


def test_a_bert_gives_the_mean_of_its_middle_layers():
    folder, t = bert()

    def dense(x, name):
        return x @ t[f"{name}.weight"].T + t[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * t[f"{name}.LayerNorm.weight"] + t[f"{name}.LayerNorm.bias"]

    ids = [WORDS.index(word) for word in ["[CLS]", "a", "c", "c", "b", "[SEP]"]]
    x = t["embeddings.word_embeddings.weight"][ids] + t["embeddings.position_embeddings.weight"][:6]
    x, means = norm(x, "embeddings"), []
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        parts = [dense(x, f"{layer}.attention.self.{p}") for p in ("query", "key", "value")]
        read = np.hstack([*map(attention, *(np.hsplit(part, HEADS) for part in parts))])
        x = norm(x + dense(read, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        wide *= (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
        x = norm(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        means += [*x.mean(axis=0)]
    same, other = load_encoder(folder)(["a c c b", "a c b b"])
    assert close(same.vector, means) and not close(other.vector, means)


def smollm3():
    shapes = {"model.embed_tokens.weight": (len(WORDS), WIDTH)}
    for layer in (f"model.layers.{n}" for n in range(DEPTH)):
        for name in ("self_attn.q", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"):
            shapes[f"{layer}.{name}_proj.weight"] = (WIDTH, WIDTH)
        shapes |= {f"{layer}.self_attn.{x}_proj.weight": (WIDTH // 2, WIDTH) for x in "kv"}
        shapes |= {f"{layer}.{x}_layernorm.weight": (WIDTH,) for x in ("input", "post_attention")}
    config = {"model_type": "smollm3", "num_key_value_heads": HEADS // 2, "rms_norm_eps": 1e-9}
    return checkpoint(config | {"rope_theta": 100.0, "no_rope_layers": [1, 0, 1]}, shapes)


def test_a_chat_model_gives_the_states_that_it_would_have_without_a_cached_prefix():
    folder, t = smollm3()

    def unit(x):
        return x / np.sqrt((x**2).mean(axis=1, keepdims=True))

    def turned(x):
        pairs = x[:, :16] + 1j * x[:, 16:]
        pairs *= np.exp(1j * np.outer(range(len(x)), 100.0 ** (-np.arange(16) / 16)))
        return np.hstack([pairs.real, pairs.imag])

    before = ["<|im_start|>", "system", "d", "e", "<|im_end|>", "<|im_start|>", "user"]
    after = ["[UNK]"] * 4 + ["<|im_end|>", "<|im_start|>", "assistant"]
    x = t["model.embed_tokens.weight"][[*map(WORDS.index, [*before, "a", "c", "b", *after])]]
    mask = np.triu(np.full((len(x), len(x)), -np.inf), 1)
    for n, place in enumerate([turned, np.asarray]):
        w = {k.split(".")[-2]: tensor.T for k, tensor in t.items() if f"layers.{n}." in k}
        y = unit(x) * w["input_layernorm"]
        q, k, v = (np.hsplit(y @ w[f"{p}_proj"], 4 if p == "q" else 2) for p in "qkv")
        read = [attention(place(q[h]), place(k[h // 2]), v[h // 2], mask) for h in range(HEADS)]
        x = x + np.hstack(read) @ w["o_proj"]
        y = unit(x) * w["post_attention_layernorm"]
        gate = y @ w["gate_proj"]
        x = x + (gate / (1 + np.exp(-gate)) * (y @ w["up_proj"])) @ w["down_proj"]
    wanted = [*unit(x)[len(before) : -len(after)].mean(axis=0), *unit(x)[-1]]
    loaded = load_encoder(folder)
    assert close(loaded(["a c b"], "d e")[0].vector, wanted)
    assert not close(loaded(["a c b"], "e e")[0].vector, wanted)


def test_a_prompted_encoder_reads_the_definition_and_a_saved_file_keeps_that_prompt(cli):
    smollm3()
    document = {"model": "learned/encoder", "instructions": "d", "flags": {"first": "e"}}
    Path("d.yaml").write_text(json.dumps(document | {"cases": write_cases("c.jsonl", CASES)}))
    assert cli("learn", "d.yaml").status == 0
    fitted = faircall.load("d.yaml")
    reworded = fitted.replace(flags={"first": "c c"})
    saved = reworded.replace(model="learned/d.learned.json")
    first, second, third = (d.decide("a d d").probabilities for d in (fitted, reworded, saved))
    assert first == third != second


@given(st.lists(st.text("ab c.é中", max_size=12), min_size=2, max_size=12))
def test_a_real_encoder_gives_the_same_vector_alone_as_in_a_batch(texts):
    loaded = load_encoder("small")
    for text, together in zip(texts, loaded(texts), strict=True):
        assert np.array_equal(loaded([text])[0].vector, together.vector)


def test_cases_are_embedded_once_and_production_text_never_reaches_the_disk(monkeypatch):
    bert()
    document = {"model": "learned/encoder", "flags": ["first"], "cases": "c.jsonl"}
    write_cases("c.jsonl", CASES)
    assert faircall.load(document).decide("a a a c").labels == ("first",)
    with closing(sqlite3.connect("cache/faircall/embeddings.db")) as database:
        assert database.execute("SELECT count(*) FROM embeddings").fetchone() == (len(CASES),)
    # As in a new process, and one that cannot run the encoder at all.
    cache._recent.clear()
    monkeypatch.setattr(cache, "load_encoder", None)
    write_cases("c.jsonl", [case | {"expected": not case["expected"]} for case in CASES])
    assert faircall.evaluate(faircall.load(document)).percent_correct == 100


def test_a_model_of_another_family_is_refused_by_name():
    checkpoint({"model_type": "t5"}, {"unused": (2,)})
    with pytest.raises(faircall.InputError, match="is a t5"):
        faircall.evaluate(faircall.load({"model": "learned/encoder", "flags": ["first"]}), CASES)


def as_a_new_process():
    cache._recent.clear()
    encoder._loaded.clear()
    catalogue.identity.cache_clear()
    catalogue.weights_digest.cache_clear()


def first_flag(**changes):
    document = {"model": "learned/encoder", "flags": ["first"]}
    return faircall.load(document | {"cases": write_cases("c.jsonl", CASES)} | changes)


@pytest.mark.parametrize("file", ["model.onnx", "weights.bin", "tokenizer.json"])
def test_a_damaged_conversion_is_made_again(file):
    bert()
    before = first_flag().decide("a d d").probabilities
    [damaged] = Path("cache/faircall/encoders").glob(f"*/{file}")
    as_a_new_process()
    damaged.unlink()
    damaged.write_text("cut")
    assert first_flag().decide("a d d").probabilities == before


def test_a_damaged_embedding_cache_is_started_afresh_and_private():
    bert()
    Path("cache/faircall").mkdir(parents=True)
    (file := Path("cache/faircall/embeddings.db")).write_text("not a database " * 20)
    assert first_flag().decide("a d d").labels == ("first",)
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM embeddings").fetchone() == (len(CASES),)
    assert os.name == "nt" or not file.stat().st_mode & 0o077


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_checkpoint_is_explained(file):
    Path(bert()[0], file).write_text("cut")
    with pytest.raises(faircall.InputError, match="another"):
        first_flag().decide("a")


def test_a_width_that_cannot_be_converted_is_refused():
    bert(width=96)
    with pytest.raises(faircall.InputError, match="96, is no multiple of 64"):
        first_flag().decide("a")


@pytest.mark.parametrize("count", ["two", "0", "-1"])
def test_a_bad_thread_count_is_explained(monkeypatch, count):
    bert()
    monkeypatch.setenv("FAIRCALL_THREADS", count)
    with pytest.raises(faircall.InputError, match=r"^FAIRCALL_THREADS"):
        first_flag().decide("a")


def test_a_saved_file_follows_its_encoders_folder_but_refuses_other_weights(cli):
    folder, tensors = bert()
    Path("app").mkdir()
    document = {"model": "learned", "flags": ["first"], "cases": "../c.jsonl"}
    Path("app/d.yaml").write_text(json.dumps(document))
    before = first_flag().decide("a d d").probabilities
    assert cli("learn", "app/d.yaml", "--model=learned/encoder", "--out=app/d.json").status == 0
    Path(folder).rename("app/encoder")
    as_a_new_process()
    assert first_flag(model="learned/app/d.json").decide("a d d").probabilities == before
    retrained = {name: (-tensor).astype("f4") for name, tensor in tensors.items()}
    save_file(retrained, "app/encoder/model.safetensors")
    as_a_new_process()
    with pytest.raises(faircall.InputError, match="gone or has changed"):
        first_flag(model="learned/app/d.json").decide("a d d")


def test_a_definition_that_is_saved_elsewhere_still_finds_its_encoder():
    bert()
    Path("out").mkdir()
    changes = {"model": "learned/encoder", "cascade": {"encoder": "encoder"}}
    save(first_flag(**changes), Path("out/d.yaml"), force=False)
    moved = faircall.load("out/d.yaml")
    assert (moved.model.name, moved.cascade.encoder) == ("learned/../encoder", "../encoder")
    assert moved.decide("a d d").labels == ("first",)
