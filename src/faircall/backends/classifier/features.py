"""What the classifier reads of a case: its passages' embeddings, and its spelling."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from faircall.backends.encoders.cache import embed
from faircall.backends.encoders.catalogue import is_prompted
from faircall.backends.encoders.encoder import load_encoder, spread
from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.shapes.prompt import transcript

GRAM_HASHES = 2**20
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\s*")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|\S{40}")
_SHORTEST_PIECE, _WINDOW = 4, 24
_PARAGRAPH = 80
_CONTEXT = 400


class Features(NamedTuple):
    vectors: NDArray[np.float16]
    """A row for each passage."""
    whole: bool
    """Whether the first passage is all of the text."""
    grams: list[NDArray[np.int64]]
    """The character n-grams of each passage."""
    words_per_token: list[float]
    seconds: float


class Featuriser(Struct, frozen=True):
    encoder: str
    prompt: str = ""
    """What a prompted encoder reads before each text."""
    reads_context: bool = False

    @classmethod
    def of(cls, definition: Definition, cases: Sequence[Case], encoder: str) -> Self:
        labels = [f"- {name}: {definition.labels[name]}" for name in definition.shape.model_labels]
        lines = [definition.instructions, "", "The answers:", *labels]
        prompt = "\n".join(line.removesuffix(": ") for line in lines) * is_prompted(encoder)
        return cls(encoder, prompt, any(map(_earlier, cases)))

    def __call__(
        self,
        definition: Definition,
        cases: Sequence[Case],
        *,
        on_disk: bool,
        most_passages: int | None = None,
    ) -> list[Features]:
        plans = []
        for case in cases:
            passages = self._passages(case.text) if definition.shape.by_sentence else [case.text]
            passages = spread(passages, most_passages or len(passages))
            earlier = _earlier(case) if self.reads_context else ""
            plans.append((passages, [f"{earlier}\nuser: {passages[0]}"] if earlier else []))
        texts = [text for passages, dialogue in plans for text in (*passages, *dialogue)]
        embedded, found = iter(embed(self.encoder, self.prompt, texts, on_disk=on_disk)), []
        for case, (passages, dialogue) in zip(cases, plans, strict=True):
            rows, seconds = zip(*(next(embedded) for _ in (*passages, *dialogue)), strict=True)
            vectors = np.array(rows[: len(passages)])
            if self.reads_context:
                # Beside each passage stands its conversation, which without turns is itself.
                beside = [rows[-1] if dialogue else rows[0], *vectors[1:]]
                vectors = np.hstack([vectors, beside])
            grams = list(map(character_grams, passages))
            known = list(map(load_encoder(self.encoder).words_per_token, passages))
            found.append(Features(vectors, passages[0] == case.text, grams, known, sum(seconds)))
        return found

    def _passages(self, text: str) -> list[str]:
        """A short text whole, and the parts that could each raise a flag."""
        spaced = _UNSPACED.sub(r"\g<0> ", re.sub("[\u3002\uff01\uff1f]", r"\g<0>\n", text))
        words = spaced.split()
        whole = [text] if len(words) <= _PARAGRAPH else []
        if not self.prompt:
            return (whole + pieces(spaced)) or _windows(words)
        # A chat model finds one sentence in a paragraph, and each call of it is slow.
        starts = range(0, len(words) - _WINDOW, _PARAGRAPH)
        return whole or [" ".join(words[at : at + _PARAGRAPH + _WINDOW]) for at in starts]


def _earlier(case: Case) -> str:
    """The latest turns, which say what a short message refers to."""
    turns = [turn for turn in case.context if turn.role != "system"][-4:]
    return "\n".join(transcript([turn])[-_CONTEXT:] for turn in turns)


def character_grams(text: str) -> NDArray[np.int64]:
    """The distinct runs of two to four characters, hashed."""
    plain = " ".join(text.lower().split()).encode("utf-32-le", errors="replace")
    codes = np.frombuffer(plain, dtype=np.uint32).astype(np.uint64)
    rolling, found = codes, []
    for length in range(1, 4):
        rolling = rolling[:-1] * np.uint64(0x1F3D5B79) + codes[length:] + np.uint64(length)
        rolling *= np.uint64(0x9E3779B97F4A7C15)
        found.append(rolling >> np.uint64(44))
    return np.unique(np.concatenate(found)).astype(np.int64) % GRAM_HASHES


def pieces(text: str) -> list[str]:
    """The parts of a text that could each raise a flag; none if the text is a single part.

    An embedding is an average, so enough harmless words would drown one bad sentence.
    """
    found: list[str] = []
    words: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        words += sentence.split()
        if len(words) >= _SHORTEST_PIECE:
            found += _windows(words)
            words = []
    if words and found:
        found.append(" ".join([*found[-1].split()[-_SHORTEST_PIECE:], *words]))
    return list(dict.fromkeys(found)) if len(found) > 1 else []


def _windows(words: list[str]) -> list[str]:
    if len(words) <= _WINDOW * 3 // 2:
        return [" ".join(words)]
    starts = range(0, len(words) - _WINDOW // 2, _WINDOW // 2)
    return [" ".join(words[start : start + _WINDOW]) for start in starts]
