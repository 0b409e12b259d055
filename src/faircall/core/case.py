"""A case, and the split that it falls in."""

from hashlib import blake2b
from typing import Any, Literal

import msgspec

from faircall.core.messages import Message, Tool

Labels = tuple[str, ...]
Answer = float | Labels
"""A number for a scale. Otherwise sorted labels: one for a choice, any number for flags."""

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")

WHOLE = "faircall.whole"
"""The metadata key under which a window of a long text holds the case that it was cut from."""

_encode = msgspec.json.Encoder(order="sorted").encode


def content_hash(value: object) -> str:
    """A stable name for any JSON-like value."""
    return blake2b(_encode(value), digest_size=8).hexdigest()


def position(key: str, purpose: bytes) -> float:
    """A stable number in [0, 1) for `key`, independent for each purpose."""
    return int.from_bytes(blake2b(key.encode(), digest_size=8, person=purpose).digest()) / 2**64


def column_key(name: str) -> str:
    """A field's name without its letter case and spacing."""
    return "_".join(str(name).replace("-", " ").replace("_", " ").casefold().split())


class Case(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing to decide. `expected` is None when unlabelled; `metadata` never reaches a model."""

    id: str = ""
    inputs: dict[str, str]
    expected: Answer | None = None
    also_ok: tuple[Answer, ...] = ()
    context: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] | None = None
    group: str | None = None
    split: Split | None = None
    metadata: dict[str, Any] = {}

    @property
    def fingerprint(self) -> str:
        """A hash of all that the model sees. It is the default id."""
        return content_hash((self.inputs, self.context, self.tools))

    @property
    def cluster(self) -> str:
        """Cases that share this are not independent evidence."""
        return self.group or self.fingerprint

    @property
    def assigned_split(self) -> Split:
        """The split that the case names, or else by hash: 30% train, 30% dev, 40% test."""
        if self.split:
            return self.split
        at = position(self.group or self.id, b"split")
        return "train" if at < 0.3 else "dev" if at < 0.6 else "test"

    @property
    def text(self) -> str:
        """The inputs as one text."""
        if len(self.inputs) == 1:
            return next(iter(self.inputs.values()))
        return "\n".join(f"{name}: {value}" for name, value in self.inputs.items())

    @property
    def length(self) -> int:
        """The characters in the inputs, with the JSON of any earlier turns and tools."""
        others = [_encode(part).decode() for part in (self.context, self.tools) if part]
        return sum(map(len, [*self.inputs.values(), *others]))

    def field(self, name: str) -> Any:
        """A metadata field, an input, `id`, `group`, `expected` or `split`; None if absent."""
        own = {"id": self.id, "group": self.group, "expected": self.expected}
        own |= {**self.inputs, **self.metadata}
        if name == "split":
            return self.assigned_split
        if name in own:
            return own[name]
        wanted = column_key(name)
        return next((value for key, value in own.items() if column_key(key) == wanted), None)
