"""The first layers of Llama or SmolLM3, going on from a prefix that has been read already."""

import numpy as np

from faircall.backends.encoders.catalogue import Layers
from faircall.backends.encoders.graph import FLOAT, INTEGER, Checkpoint, Graph


def build(g: Graph, tensors: Checkpoint, layers: Layers) -> list[str]:
    """From `ids`, `positions`, `mask` and the prefix's keys and values: the token states of
    `layers`, then the keys and values with the new tokens added."""
    config, depth = tensors.config, max(map(max, layers))
    heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
    size = config["hidden_size"] // heads
    ids, positions = g.input("ids", INTEGER, "tokens"), g.input("positions", FLOAT, "tokens", 1)
    mask = g.input("mask", FLOAT, "tokens", "all")
    speeds = config["rope_theta"] ** (-np.arange(0, size, 2) / size)
    angles = g("Mul", positions, np.concatenate([-speeds, speeds]).astype(np.float32))
    cos, sin = g("Cos", angles), g("Sin", angles)

    def norm(x: str, name: str) -> str:
        power = g("Add", g("ReduceMean", g("Mul", x, x), [-1]), config["rms_norm_eps"])
        return g("Div", x, g("Sqrt", power))

    def linears(x: str, *names: str, after: str | None = None) -> list[str]:
        # A norm's own scale goes into the weights, where it makes no feature huge.
        scale = tensors[f"{after}.weight"] if after else np.float32(1)
        weights = [(tensors[f"{name}.weight"] * scale, None) for name in names]
        return g.linears(norm(x, after) if after else x, *weights)

    def by_head(x: str, *, rotated: bool) -> str:
        x = g("Transpose", g("Reshape", x, [0, shared, -1, size]), perm=[1, 2, 0, 3])
        if not rotated:
            return x
        swapped = g("Gather", x, np.roll(np.arange(size), size // 2), axis=-1)
        return g("Add", g("Mul", x, cos), g("Mul", swapped, sin))

    x, states, memory = g.lookup(tensors["embed_tokens.weight"], ids), [], list[str]()
    for n, rotated in enumerate(config.get("no_rope_layers", [1] * depth)[:depth]):
        attention, mlp = f"layers.{n}.self_attn", f"layers.{n}.mlp"
        projections = (f"{attention}.{part}_proj" for part in "qkv")
        q, k, v = linears(x, *projections, after=f"layers.{n}.input_layernorm")
        for new in (by_head(k, rotated=rotated), by_head(v, rotated=False)):
            past = g.input(f"past{len(memory)}", FLOAT, shared, 1, "prefix", size)
            memory.append(g("Concat", past, new, axis=2))
        keys = g("Transpose", memory[-2], perm=[0, 1, 3, 2])
        scores = g("Mul", g("MatMul", by_head(q, rotated=rotated), keys), size**-0.5)
        read = g("MatMul", g("Softmax", g("Add", scores, mask)), memory[-1])
        read = g("Reshape", g("Transpose", read, perm=[2, 0, 1, 3]), [0, -1])
        x = g("Add", x, *linears(read, f"{attention}.o_proj"))
        projections = (f"{mlp}.{part}_proj" for part in ("gate", "up"))
        gate, up = linears(x, *projections, after=f"layers.{n}.post_attention_layernorm")
        wide = g("Mul", g("Mul", gate, g("Sigmoid", gate)), up)
        states.append(x := g("Add", x, *linears(wide, f"{mlp}.down_proj")))
    return [g.joined(states, layers), *memory]
