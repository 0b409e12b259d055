"""The first layers of BERT, RoBERTa or MPNet."""

import numpy as np
from numpy.typing import NDArray

from faircall.backends.encoders.catalogue import Layers
from faircall.backends.encoders.graph import INTEGER, Checkpoint, Floats, Graph

MOST_TOKENS = 256

_BERT = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
_MPNET = ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")


def build(g: Graph, tensors: Checkpoint, layers: Layers) -> list[str]:
    """From `ids` and `positions`, the token states of `layers`."""
    config, depth = tensors.config, max(map(max, layers))
    heads, width = config["num_attention_heads"], config["hidden_size"]
    ids, positions = (
        g.input("ids", INTEGER, "texts", "tokens"),
        g.input("positions", INTEGER, "tokens"),
    )

    def pair(name: str) -> tuple[Floats, Floats]:
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def norm(x: str, name: str) -> str:
        return g("LayerNormalization", x, *pair(name), epsilon=config["layer_norm_eps"])

    def by_head(x: str, *order: int) -> str:
        return g("Transpose", g("Reshape", x, [0, 0, heads, -1]), perm=order)

    first = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
    places = tensors["embeddings.position_embeddings.weight"][first : first + MOST_TOKENS]
    if (kinds := tensors.get("embeddings.token_type_embeddings.weight")) is not None:
        places = places + kinds[0]
    words = g.lookup(tensors["embeddings.word_embeddings.weight"], ids)
    x = norm(g("Add", words, g("Gather", places, positions)), "embeddings.LayerNorm")
    bias = None
    if (by_distance := tensors.get("encoder.relative_attention_bias.weight")) is not None:
        buckets = g("Gather", g("Gather", _distance_buckets(), positions), positions, axis=1)
        bias = g("Gather", by_distance.T, buckets, axis=1)
    *projections, mixing, first_norm = _BERT if bias is None else _MPNET
    states = []
    for layer in (f"encoder.layer.{n}" for n in range(depth)):
        q, k, v = g.linears(x, *(pair(f"{layer}.attention.{name}") for name in projections))
        scores = g("MatMul", by_head(q, 0, 2, 1, 3), by_head(k, 0, 2, 3, 1))
        scores = g("Mul", scores, (width / heads) ** -0.5)
        shares = g("Softmax", scores if bias is None else g("Add", scores, bias))
        read = g("Transpose", g("MatMul", shares, by_head(v, 0, 2, 1, 3)), perm=[0, 2, 1, 3])
        [mixed] = g.linears(g("Reshape", read, [0, 0, -1]), pair(f"{layer}.attention.{mixing}"))
        x = norm(g("Add", mixed, x), f"{layer}.attention.{first_norm}")
        [wide] = g.linears(x, pair(f"{layer}.intermediate.dense"))
        [narrow] = g.linears(g("Gelu", wide), pair(f"{layer}.output.dense"))
        states.append(x := norm(g("Add", narrow, x), f"{layer}.output.LayerNorm"))
    return [g.joined(states, layers)]


def _distance_buckets() -> NDArray[np.int64]:
    """MPNet tells distances apart exactly up to 8, then by logarithm up to 128, on each side."""
    ahead = np.arange(MOST_TOKENS) - np.arange(MOST_TOKENS)[:, None]
    far = 8 + np.log2(np.abs(ahead).clip(min=8) / 8) * 2
    buckets = np.where(np.abs(ahead) < 8, np.abs(ahead), far.clip(max=15))
    return np.asarray(buckets + 16 * (ahead > 0), np.int64)
