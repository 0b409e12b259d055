"""Saved classifiers: one JSON document of numbers and hashes, with no code and no case text."""

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from faircall.backends.classifier.cascade import Fit, Tuning
from faircall.backends.classifier.features import GRAM_HASHES, Featuriser
from faircall.backends.classifier.model import Domain, Heads, Probe, Scaler
from faircall.backends.classifier.ridge import Curve
from faircall.backends.classifier.version1 import WIDTH, Version1
from faircall.backends.encoders.catalogue import weights_digest
from faircall.core.case import content_hash
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.files.writing import check_generated, replacing

FORMAT, VERSION = "faircall-learned", 2
_LARGEST = 512 * 2**20
_AGAIN = "Make it again with `faircall learn`."


class Purpose(Struct, frozen=True):
    """What a classifier was fitted for. It serves no definition that differs in these."""

    shape: str
    labels: list[str]
    inputs: list[str]


class _Body(Struct):
    purpose: Purpose
    wording: str
    count: int
    max_loss: float
    tuning: Tuning
    heads: tuple[str, ...]
    weights: bytes
    bias: bytes
    subjects: bytes
    seen: list[str]


class _Body1(_Body):
    columns: bytes

    def classifier(self) -> Version1:
        columns, count = np.frombuffer(self.columns, "<u4").astype(np.int64), len(self.heads)
        weights = _floats(self.weights, "<f2", len(columns), count)
        subjects = _floats(self.subjects, "<f2", -1, WIDTH)
        return Version1(self.heads, columns, weights, _floats(self.bias, "<f2", count), subjects)


class _Body2(_Body):
    featuriser: Featuriser
    mean: bytes
    scale: bytes
    axes: bytes
    gains: bytes
    grams: bytes
    """A bit for each hash, compressed."""
    encoder_digest: list[str] = []
    """For an encoder in a folder, the hashes of its weights."""

    def classifier(self) -> Probe:
        mean, gains = _floats(self.mean, "<f4", -1), _floats(self.gains, "<f4", -1)
        width, count = len(mean), len(self.heads)
        bits = zlib.decompressobj().decompress(self.grams, GRAM_HASHES // 8)
        grams = np.unpackbits(np.frombuffer(bits, np.uint8), count=GRAM_HASHES).astype(bool)
        score = Heads(
            _floats(self.weights, "<f4", width, count),
            _floats(self.bias, "<f4", count),
            Curve(_floats(self.axes, "<f2", width, len(gains)), gains),
        )
        scaler = Scaler(mean, _floats(self.scale, "<f4", width))
        domain = Domain(_floats(self.subjects, "<f2", -1, width), grams)
        return Probe(self.featuriser, scaler, self.heads, score, domain)


_BODIES: dict[int, type[_Body1 | _Body2]] = {1: _Body1, 2: _Body2}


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
    return Purpose(definition.shape.key, labels, list(definition.inputs))


def _wording(definition: Definition) -> str:
    return content_hash((definition.instructions, definition.labels))


def check_replaceable(path: Path) -> None:
    """Refuse to write over anything but a saved classifier."""
    check_generated(path, f"(?s).{{0,100}}{FORMAT}", "a saved classifier")


def write_classifier(
    path: Path, definition: Definition, fit: Fit, count: int, seen: Iterable[str], max_loss: float
) -> None:
    classifier = fit.classifier
    assert isinstance(classifier, Probe)
    body = _Body2(
        purpose=purpose_of(definition),
        wording=_wording(definition),
        count=count,
        max_loss=max_loss,
        tuning=fit.tuning,
        heads=classifier.heads,
        featuriser=classifier.featuriser,
        weights=classifier.score.slopes.astype("<f4").tobytes(),
        bias=classifier.score.bias.astype("<f4").tobytes(),
        axes=classifier.score.curve.axes.astype("<f2").tobytes(),
        gains=classifier.score.curve.gains.astype("<f4").tobytes(),
        mean=classifier.scaler.mean.astype("<f4").tobytes(),
        scale=classifier.scaler.scale.astype("<f4").tobytes(),
        subjects=classifier.domain.subjects.astype("<f2").tobytes(),
        grams=zlib.compress(np.packbits(classifier.domain.grams).tobytes()),
        encoder_digest=weights_digest(classifier.featuriser.encoder),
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
        body = msgspec.convert(envelope.body, _BODIES[envelope.version])
        if isinstance(body, _Body2) and body.encoder_digest:
            body.featuriser = replace(body.featuriser, encoder=_encoder_folder(path, body))
        classifier = body.classifier()
    except InputError:
        raise
    except (ValueError, zlib.error) as error:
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


def _encoder_folder(path: Path, body: _Body2) -> str:
    """The folder with the weights that it was fitted on: where it was, or else beside the file."""
    then = Path(body.featuriser.encoder)
    for folder in (str(then), os.path.abspath(path.parent / then.name)):
        if weights_digest(folder) == body.encoder_digest:
            return folder
    raise InputError(
        f"{path} was fitted on the encoder in {then}, which is gone or has changed. Put that "
        f"encoder there or beside the file, or make the file again with `faircall learn --encoder`."
    )


def encoder_of(path: Path) -> str | None:
    """The encoder that a file names; None if it is missing, damaged or of version 1."""
    try:
        return msgspec.convert(_envelope(path).body, _Body2).featuriser.encoder
    except (InputError, ValueError):
        return None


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
    if envelope.version not in _BODIES:
        raise InputError(
            f"{path} has format version {envelope.version}, and this faircall reads up to "
            f"{VERSION}. Upgrade faircall, or make the file again with `faircall learn`."
        )
    return envelope


def _floats(data: bytes, kind: str, *shape: int) -> NDArray[np.float32]:
    values = np.frombuffer(data, kind).astype(np.float32).reshape(shape)
    if not np.isfinite(values).all():
        raise ValueError("a weight is not a number")
    return values
