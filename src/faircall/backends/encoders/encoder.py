"""Run an encoder. A text's vector is the same alone as in any batch."""

import os
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faircall.backends.encoders.catalogue import converted, is_prompted
from faircall.core.errors import InputError
from faircall.providers.environment import thread_count
from faircall.shapes.prompt import escape_special_tokens

_WINDOW = 254
_MOST_WINDOWS = 8
_WORD = re.compile(r"\w+|\S")
_BATCH_TOKENS = 192
_QUESTION = "\n\nWhich answer fits this?<|im_end|>\n<|im_start|>assistant\n"
_NO_THINKING = "<think>\n\n</think>\n"

Floats = NDArray[np.float32]
Tokens = list[int]


class Embedding(NamedTuple):
    vector: NDArray[np.float16]
    seconds: float
    """What it took to compute."""


def open_session(file: Path, threads: int = 1) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return thread_count() or usable or 1


class Encoder:
    """The mean of a text's token states, in a model like BERT. Safe across threads."""

    def __init__(self, folder: Path, threads: int = 1) -> None:
        from tokenizers import Tokenizer

        self._workers = cores()
        self._session = open_session(folder / "model.onnx", threads)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._marks = self._encoded("", marks=True)

    def __call__(self, texts: Sequence[str], prompt: str = "") -> list[Embedding]:
        """A long text is the mean of some windows, spread evenly over it."""
        windows = [_windows(self._tokens(text)) for text in texts]
        flat = [window for each in windows for window in each]
        by_length = defaultdict(list)
        for number, window in enumerate(flat):
            by_length[len(window)].append(number)
        # Only equal lengths share a batch, since padding would change the rounding.
        batches = [
            numbers[start : start + size]
            for length, numbers in sorted(by_length.items(), reverse=True)
            for size in [max(1, _BATCH_TOKENS // (length + 2))]
            for start in range(0, len(numbers), size)
        ]
        read: dict[int, tuple[Floats, float]] = {}

        def run(batch: list[int]) -> None:
            started = time.perf_counter()
            vectors = self._pooled([flat[number] for number in batch], prompt)
            each = (time.perf_counter() - started) / len(batch)
            read.update(zip(batch, ((vector, each) for vector in vectors), strict=True))

        if len(batches) == 1:
            run(batches[0])
        else:
            with ThreadPoolExecutor(self._workers) as pool:
                list(pool.map(run, batches))
        found, numbers = [], iter(range(len(flat)))
        for own in windows:
            vectors, seconds = zip(*(read[next(numbers)] for _ in own), strict=True)
            mean = np.average(vectors, axis=0, weights=[len(window) + 1 for window in own])
            found.append(Embedding(mean.astype(np.float16), sum(seconds)))
        return found

    def words_per_token(self, text: str) -> float:
        """Near 1 in a language that the encoder knows, and lower where it must spell words out."""
        return min(1.0, len(_WORD.findall(text)) / max(len(self._tokens(text)), 1))

    def _encoded(self, text: str, *, marks: bool) -> Tokens:
        options: dict[str, Any] = {"padding": None, "truncation": None}
        return list(self._tokenizer.encode(text, add_special_tokens=marks, **options).ids)

    def _tokens(self, text: str) -> Tokens:
        return self._encoded(text, marks=False)

    def _pooled(self, batch: list[Tokens], prompt: str) -> Sequence[Floats]:
        first, last = self._marks
        ids = np.array([[first, *tokens, last] for tokens in batch], dtype=np.int64)
        feed = {"ids": ids, "positions": np.arange(ids.shape[1], dtype=np.int64)}
        return list(self._session.run(None, feed)[0].mean(axis=1))


class PromptedEncoder(Encoder):
    """A chat model that has read `prompt`: the mean of the text's token states, and its state as
    it is about to answer."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, cores())
        thinks = self._tokenizer.token_to_id("<think>") is not None
        self._question = self._encoded(_QUESTION + _NO_THINKING * thinks, marks=False)
        pasts = [each for each in self._session.get_inputs() if each.name.startswith("past")]
        self._nothing = {
            each.name: np.zeros((*each.shape[:2], 0, each.shape[3]), np.float32) for each in pasts
        }
        self._prefixes: dict[str, dict[str, Floats]] = {}
        self._reading = threading.Lock()

    def _tokens(self, text: str) -> Tokens:
        return super()._tokens(escape_special_tokens(text) or " ")

    def _pooled(self, batch: list[Tokens], prompt: str) -> Sequence[Floats]:
        with self._reading:
            if prompt not in self._prefixes:
                opening = f"<|im_start|>system\n{prompt}<|im_end|>\n<|im_start|>user\n"
                _, *memory = self._read(self._encoded(opening, marks=False), self._nothing)
                self._prefixes[prompt] = dict(zip(self._nothing, memory, strict=True))
        pooled = []
        for tokens in batch:
            states = self._read(tokens + self._question, self._prefixes[prompt])[0]
            states *= states.shape[1] ** 0.5 / np.linalg.norm(states, axis=1, keepdims=True)
            pooled.append(np.concatenate([states[: len(tokens)].mean(axis=0), states[-1]]))
        return pooled

    def _read(self, tokens: Tokens, past: dict[str, Floats]) -> list[Floats]:
        before, count = past["past0"].shape[2], len(tokens)
        feed = {
            "ids": np.array(tokens, dtype=np.int64),
            "positions": np.arange(before, before + count, dtype=np.float32)[:, None],
            "mask": np.triu(np.full((count, before + count), -1e9, np.float32), before + 1),
        }
        return list(self._session.run(None, feed | past))


def _windows(tokens: Tokens) -> list[Tokens]:
    starts = range(0, max(len(tokens), 1), _WINDOW)
    return [tokens[start : start + _WINDOW] for start in spread(starts, _MOST_WINDOWS)]


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most so many items, evenly from the first to the last."""
    picks = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[pick] for pick in picks]


_loaded: dict[tuple[str, int], Encoder] = {}
_loading: dict[tuple[str, int], threading.Lock] = {}


def load_encoder(name: str) -> Encoder:
    """Download, convert and load an encoder, once a process. Raises InputError."""
    # Neither a prompted encoder's threads nor the holder of a lock survives a fork.
    key = (name, os.getpid())
    with _loading.setdefault(key, threading.Lock()):
        if key not in _loaded:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                _loaded[key] = _load(name, Path(scratch))
        return _loaded[key]


def _load(name: str, scratch: Path) -> Encoder:
    """A conversion that does not load is made again, once."""
    cores()  # A bad setting is no reason to convert again.
    kind, folder = PromptedEncoder if is_prompted(name) else Encoder, converted(name, scratch)
    # ONNX Runtime's errors and the tokenizer's have no narrower base class.
    with suppress(Exception):
        return kind(folder)
    shutil.rmtree(folder, ignore_errors=True)
    folder = converted(name, scratch)
    try:
        return kind(folder)
    except Exception as error:
        raise InputError(
            f"The encoder {name} cannot be loaded from {folder}: {error}. "
            "Delete that folder, or name another encoder."
        ) from None
