"""Saved classifiers: one JSON document of numbers and hashes, with no code and no case text."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from faircall.backends.classifier.cascade import Fit, Tuning
from faircall.backends.classifier.encoder import REPOSITORY, WIDTH
from faircall.backends.classifier.model import Classifier
from faircall.core.case import content_hash
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.files.writing import check_generated, replacing

FORMAT, VERSION = "faircall-learned", 1
_LARGEST = 512 * 2**20
_AGAIN = "Make it again with `faircall learn`."


class Purpose(Struct, frozen=True):
    """What a classifier was fitted for. It serves no definition that differs in these."""

    shape: str
    labels: list[str]
    inputs: list[str]
    embedder: str


class _Body(Struct):
    purpose: Purpose
    wording: str
    count: int
    max_loss: float
    tuning: Tuning
    heads: tuple[str, ...]
    columns: bytes
    weights: bytes
    bias: bytes
    subjects: bytes
    seen: list[str]


class _Envelope(Struct):
    format: str
    version: int
    checksum: str = ""
    body: Any = None


@dataclass(frozen=True)
class Saved:
    fit: Fit
    count: int
    max_loss: float
    seen: frozenset[str]
    """The group keys of the cases that it was fitted or tuned on."""
    reworded: bool
    """Whether the instructions or the labels' descriptions have changed since."""


def purpose_of(definition: Definition) -> Purpose:
    labels = sorted(definition.shape.model_labels)
    return Purpose(definition.shape.key, labels, list(definition.inputs), REPOSITORY)


def _wording(definition: Definition) -> str:
    return content_hash((definition.instructions, definition.labels))


def check_replaceable(path: Path) -> None:
    """Refuse to write over anything but a saved classifier."""
    check_generated(path, f"(?s).{{0,100}}{FORMAT}", "a saved classifier")


def write_classifier(
    path: Path, definition: Definition, fit: Fit, count: int, seen: Iterable[str], max_loss: float
) -> None:
    classifier = fit.classifier
    body = _Body(
        purpose=purpose_of(definition),
        wording=_wording(definition),
        count=count,
        max_loss=max_loss,
        tuning=fit.tuning,
        heads=classifier.heads,
        columns=classifier.columns.astype("<u4").tobytes(),
        weights=classifier.weights.astype("<f2").tobytes(),
        bias=classifier.bias.astype("<f2").tobytes(),
        subjects=classifier.subjects.astype("<f2").tobytes(),
        seen=sorted(set(seen)),
    )
    plain = msgspec.to_builtins(body)
    with replacing(path) as file:
        envelope = _Envelope(FORMAT, VERSION, content_hash(plain), plain)
        file.write(msgspec.json.encode(envelope).decode() + "\n")


def read_classifier(path: Path, definition: Definition) -> Saved:
    """Raises InputError for a file that is missing, damaged, too new or fitted for another job."""
    envelope = _envelope(path)
    try:
        if content_hash(envelope.body) != envelope.checksum:
            raise ValueError("its checksum is wrong")
        body = msgspec.convert(envelope.body, _Body)
        columns = np.frombuffer(body.columns, "<u4").astype(np.int64)
        classifier = Classifier(
            body.heads,
            columns,
            _floats(body.weights, len(columns), len(body.heads)),
            _floats(body.bias, len(body.heads)),
            _floats(body.subjects, -1, WIDTH),
        )
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. {_AGAIN}") from None
    wanted = purpose_of(definition)
    for name in Purpose.__struct_fields__:
        if (then := getattr(body.purpose, name)) != (now := getattr(wanted, name)):
            then, now = (listing(v, "and") if isinstance(v, list) else v for v in (then, now))
            raise InputError(
                f"{path} is stale: it was fitted for the {name} {then}, "
                f"but {definition.name} has {now}. {_AGAIN}"
            )
    fit, reworded = Fit(classifier, body.tuning), body.wording != _wording(definition)
    return Saved(fit, body.count, body.max_loss, frozenset(body.seen), reworded)


def _envelope(path: Path) -> _Envelope:
    foreign = InputError(f"{path} is damaged, or is not a saved classifier. {_AGAIN}")
    try:
        if path.stat().st_size > _LARGEST:
            raise foreign
        envelope = msgspec.json.decode(path.read_bytes(), type=_Envelope)
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path, or make the file with "
            "`faircall learn`."
        ) from None
    except (ValueError, RecursionError):
        raise foreign from None
    if envelope.format != FORMAT:
        raise foreign
    if envelope.version != VERSION:
        raise InputError(
            f"{path} has format version {envelope.version}, and this faircall reads version "
            f"{VERSION}. Upgrade faircall, or make the file again with `faircall learn`."
        )
    return envelope


def _floats(data: bytes, *shape: int) -> NDArray[np.float32]:
    values = np.frombuffer(data, "<f2").astype(np.float32).reshape(shape)
    if not np.isfinite(values).all():
        raise ValueError("a weight is not a number")
    return values
