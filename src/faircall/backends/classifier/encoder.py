"""Sentence embeddings from a small ONNX model."""

import os
from functools import cache

import numpy as np
from numpy.typing import NDArray

from faircall.backends.hub import fetch

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384
_WINDOW = 254


class Embedder:
    """Safe across threads."""

    def __init__(self) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Without a thread pool it survives a fork, and short texts gain nothing from one.
        options.intra_op_num_threads = 1
        weights = str(fetch(REPOSITORY, "onnx/model_quantized.onnx"))
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(fetch(REPOSITORY, "tokenizer.json"))).compile()

    def __call__(self, text: str) -> NDArray[np.float32]:
        """A unit vector for all of `text`; a long one is read in windows."""
        first, *ids, last = self._tokenizer.encode(text, padding=None, truncation=None).ids
        total = np.zeros(WIDTH, dtype=np.float32)
        # One text a run: quantisation is scaled by batch, so batching would change the vectors.
        for start in range(0, max(len(ids), 1), _WINDOW):
            window = np.array([[first, *ids[start : start + _WINDOW], last]], dtype=np.int64)
            feed = {
                "input_ids": window,
                "attention_mask": np.ones_like(window),
                "token_type_ids": np.zeros_like(window),
            }
            total += self._session.run(None, feed)[0][0].sum(axis=0)
        unit: NDArray[np.float32] = total / np.linalg.norm(total)
        return unit


@cache
def embedder() -> Embedder:
    return Embedder()
