"""Cover a text that is too long for one reading."""

import re

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import DecisionError
from faircall.shapes.asking import transcript

NARROWEST = 400
_CHAT = 24_000
_OLLAMA = 3_000
_LEARNED = 500
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|too (long|large|many tokens)|maximum context|HTTP 413", re.I
)


def longest(case: Case) -> str:
    """The name of the input that is cut into windows."""
    return max(case.inputs, key=lambda name: len(case.inputs[name]))


def width_for(definition: Definition, case: Case) -> int | None:
    """The most characters of the longest input that the model takes in at once; None for all."""
    provider = definition.model.provider
    if provider == "python" or len(definition.patterns) == len(definition.labels):
        return None
    if provider == "learned":
        return learned_width(definition)
    if provider == "ollama":
        # Ollama silently drops what its context cannot hold, and a token can be a single byte.
        *others, text = sorted(case.inputs.values(), key=len)
        room = _OLLAMA - sum(len(other.encode()) for other in (*others, transcript(case.context)))
        return max(room if text.isascii() else room // 3, 0)
    return _CHAT


def learned_width(definition: Definition) -> int | None:
    """The classifier reads flags in pieces, but other shapes as an average that padding dilutes."""
    return None if definition.shape == "flags" else _LEARNED


def windows(case: Case, width: int) -> list[Case]:
    """Cases in which every span of up to an eighth of `width` lies whole at least once."""
    text = case.inputs[name := longest(case)]
    overlap = width // 8
    return [
        replace(case, inputs=case.inputs | {name: text[start : start + width]})
        for start in range(0, len(text) - overlap, width - overlap)
    ]


def overflowed(error: DecisionError) -> bool:
    """Whether a provider turned a request down for its length."""
    return error.kind == "rejected" and bool(_OVERFLOW.search(f"{error} {error.reply}"))
