"""A decision as plain, checked data. `definitions.loading` builds it from a document."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from faircall.core.case import Case, content_hash
from faircall.core.messages import Tool

if TYPE_CHECKING:
    from faircall.shapes.shape import Shape

ASK, ANSWER = "ask", "answer"
Seconds = Annotated[float, Meta(gt=0)]


class Strict(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A part of a definition, in which an unknown key is an error."""


class ModelSpec(Strict, frozen=True, kw_only=True):
    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses"] | None = None
    output: Literal["schema", "function", "prompt"] = "schema"
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    reasoning_effort: str | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    timeout: Seconds | None = None
    extra_body: dict[str, Any] = {}

    @property
    def provider(self) -> str:
        """The prefix that names the backend."""
        return self.name.partition("/")[0]

    @property
    def id(self) -> str:
        """The model's name at its provider."""
        return self.name.partition("/")[2]


class CaseSource(Strict, frozen=True, kw_only=True):
    file: str
    columns: dict[str, str] = {}


class Rule(Strict, frozen=True):
    """A flag that is raised without a model, by any of some terms or by a regular expression."""

    description: str = ""
    terms: list[str | int] = []
    pattern: str | None = None


class GuardPolicy(Strict, frozen=True, kw_only=True):
    block: tuple[str, ...] | None = None
    above: float | None = None
    below: float | None = None
    on_error: Literal["block", "allow"] = "block"
    timeout: Seconds = 10.0
    message: str = "Sorry, I can't help with that."
    max_chars: Annotated[int, Meta(gt=0)] = 100_000


class ReplyFormat(Strict, frozen=True, kw_only=True):
    """How to read the replies to an existing prompt."""

    format: Literal["json", "token", "numbered"] = "json"
    key: str | None = None
    """json: the key of the score or label."""
    reason_key: str = "reason"
    function: Tool | None = None
    """json: a function to force, exactly as given."""
    tokens: dict[str, Any] = {}
    """token: each possible reply, and what it means, written as `expected` is."""
    numbers: dict[str, str] = {}
    """numbered: the flag that each rule number stands for."""


class Cascade(Strict, frozen=True, kw_only=True):
    """Let the learned classifier decide where it is sure."""

    file: str | None = None
    encoder: str | None = None
    """What to fit on: a size, a Hugging Face repository or a folder. A file keeps its own."""
    max_loss: Annotated[float, Meta(ge=0, lt=1)] = 0.01


class Definition(Struct, frozen=True, kw_only=True, dict=True):
    name: str
    shape: "Shape"
    model: ModelSpec
    instructions: str
    inputs: tuple[str, ...]
    reason: bool
    words: tuple[str, ...] = ()
    extras: dict[str, str] = {}
    examples: tuple[Case, ...] = ()
    template: str | None = None
    reply: ReplyFormat = ReplyFormat()
    thresholds: dict[str, float] = {}
    follow_up: "Definition | bool | None" = None
    argument_judge: "Definition | None" = None
    cases: tuple[CaseSource, ...] = ()
    require: dict[str, str] = {}
    guard: GuardPolicy = GuardPolicy()
    cascade: Cascade | None = None
    implementation: Any = None
    """The function, Backend or Model that was passed as `model` from Python, if any."""
    folder: Path = Path()
    """What relative paths start from."""
    path: Path | None = None
    document: dict[str, Any] = {}
    """The definition as a file would hold it, with the files that it includes read in."""

    @cached_property
    def hash(self) -> str:
        # Order matters in a prompt, and the hash alone would sort it away.
        return content_hash((self.document, list(self.labels)))

    @property
    def labels(self) -> dict[str, str]:
        """Every label with its meaning."""
        return self.shape.labels

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.shape.key} on {self.model.name}>"
