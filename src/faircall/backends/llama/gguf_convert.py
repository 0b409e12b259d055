"""Convert a SmolLM2 or SmolLM3 checkpoint (safetensors) to an 8-bit GGUF file, without torch."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # It gives numpy the bfloat16 that safetensors asks for by name.
import numpy as np
from gguf import TokenType
from numpy.typing import NDArray
from safetensors import safe_open

from faircall.backends import hub
from faircall.core.errors import InputError


def convert(repository: str, target: Path) -> None:
    """Write the GGUF file. Another kind of model is refused before its weights are fetched."""
    config, tokenizer = _json(repository, "config.json"), _json(repository, "tokenizer.json")
    architecture, pre_tokenizer = _family(config, tokenizer)
    files = hub.weight_files(partial(hub.fetch, repository))
    print(f"Converting {repository} for llama.cpp, once.", file=sys.stderr)
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe(writer, config)
    writer.add_tokenizer_pre(pre_tokenizer)
    _add_vocabulary(writer, tokenizer, config)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, weights in _tensors(files):
        if "q_proj" in name:
            weights = _interleave(weights, config["num_attention_heads"])
        elif "k_proj" in name:
            weights = _interleave(weights, config["num_key_value_heads"])
        renamed = str(names.get_name(name, try_suffixes=(".weight",)))
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            # Four bits would be faster, but turn a scathing review into a top score.
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(renamed, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _json(repository: str, name: str) -> Any:
    return json.loads(hub.fetch(repository, name).read_bytes())


def _family(config: dict[str, Any], tokenizer: dict[str, Any]) -> tuple[gguf.MODEL_ARCH, str]:
    """llama.cpp's names for the model's architecture and for its way of splitting text."""
    kind = config.get("model_type")
    if kind == "llama" and '"Digits"' in json.dumps(tokenizer["pre_tokenizer"]):
        return gguf.MODEL_ARCH.LLAMA, "smollm"
    # The file is not given a scaling, so a model that needs one would run with wrong positions.
    if kind == "smollm3" and not config.get("rope_scaling"):
        # "smaug-bpe" splits alike, but breaks up whole words that no merge builds, such as "Việt".
        return gguf.MODEL_ARCH.SMOLLM3, "llama-bpe"
    raise InputError(
        "Only SmolLM2 and SmolLM3 models without RoPE scaling can be converted. "
        "Name a GGUF file or a GGUF repository."
    )


def _describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]
) -> None:
    added = tokenizer["added_tokens"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    # A control token is left out of a reply's text, where `<tool_call>` must be seen.
    kinds = {
        token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
        for token in added
    }
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(files: list[Path]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for file in files:
        with safe_open(file, framework="numpy") as tensors:
            for name in tensors.offset_keys():
                if (kind := tensors.get_slice(name).get_dtype()) not in ("BF16", "F16", "F32"):
                    raise InputError(
                        f"{file}: {name} is {kind}, and cannot be converted. "
                        "Name the model's unquantised repository, or a GGUF one."
                    )
                yield name, tensors.get_tensor(name).astype(np.float32)


def _interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Reorder each head's rows for llama.cpp, which rotates neighbours rather than halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
