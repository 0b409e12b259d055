"""The keys of a definition file, and their types."""

import difflib
import re
from typing import Any, cast, get_args

import msgspec

from faircall.core.definition import (
    Cascade,
    CaseSource,
    GuardPolicy,
    ModelSpec,
    ReplyFormat,
    Strict,
)
from faircall.core.errors import InputError, listing
from faircall.files.yaml_text import Place
from faircall.shapes import SHAPES


class Included(Strict, frozen=True):
    file: str


class Keys(Strict, frozen=True, kw_only=True):
    """The keys beside that of the shape."""

    description: str = ""
    model: str | ModelSpec = "local"
    instructions: str | Included = ""
    inputs: list[str] = msgspec.field(default_factory=lambda: ["input"])
    words: list[str] = []
    extras: dict[str, str] = {}
    reason: bool | None = None
    examples: list[dict[str, Any]] = []
    template: str | Included | None = None
    reply: ReplyFormat = ReplyFormat()
    thresholds: dict[str, float] = {}
    follow_up: bool | str | dict[str, Any] | None = None
    argument_judge: bool | str | dict[str, Any] = False
    cases: str | CaseSource | list[str | CaseSource] | None = None
    require: dict[str, str] = {}
    guard: GuardPolicy = GuardPolicy()
    cascade: Cascade | None = None


Document: Any = msgspec.defstruct(
    "Document",
    [(key, shape.entries | None, None) for key, shape in SHAPES.items()],
    bases=(Keys,),
    kw_only=True,
)
_PLAIN_TYPES = {"str": "text", "int": "a whole number", "float": "a number", "array": "a list"}
_PLAIN_TYPES |= {"bool": "true or false", "object": "a mapping", "null": "nothing"}


_SWITCHES = dict.fromkeys(("true", "yes", "on"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off"), False)


def holds_text(place: Place) -> bool:
    """Whether a definition has labels, terms or other text at `place`, and so no numbers."""
    match place:
        case ["follow_up" | "argument_judge", *inside]:
            return holds_text(inside)
        case ["model" | "cascade" | "scale" | "tools", *_] | ["thresholds", _]:
            return False
        case ["guard", key, *_]:
            return key in ("block", "message")
        case ["reply" | "examples", key, *_]:
            return key not in ("function", "context", "tools")
    return True


def _as_meant(key: str, value: Any) -> Any:
    """YAML 1.2 reads `yes` as text, and people write a list of one without its brackets."""
    if isinstance(value, str) and key in ("reason", "follow_up", "argument_judge"):
        return _SWITCHES.get(value.lower(), value)
    return [value] if key == "inputs" and isinstance(value, str) and "," not in value else value


def _keys_in(kind: Any) -> list[str]:
    """The keys of the mapping that a value of this type can be or hold."""
    own = getattr(kind, "__struct_fields__", ())
    return [*own, *(key for part in get_args(kind) for key in _keys_in(part))]


def checked(document: Any) -> Keys:
    if not isinstance(document, dict):
        raise InputError("a definition is a mapping of keys, such as `instructions` and `scale`.")
    try:
        given = {key: _as_meant(key, value) for key, value in document.items() if value is not None}
        return cast(Keys, msgspec.convert(given, Document, strict=False))
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at `$.")
    place = at.rstrip("`").replace("[...]", "")
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
        types = {field.name: field.type for field in msgspec.structs.fields(Document)}
        keys = _keys_in(types.get(place, Document))
        close = difflib.get_close_matches(unknown[1].lower(), keys, n=1)
        remedy = f'Did you mean "{close[0]}"?' if close else f"Use {listing(keys)}."
        under = f' under "{place}"' if place else ""
        raise InputError(f'"{unknown[1]}" is not a key{under}. {remedy}')
    problem = re.sub(
        "`(.*?)`", lambda m: listing(_PLAIN_TYPES.get(t, t) for t in m[1].split(" | ")), problem
    )
    remedy = ' Write a line as `f1: ">= 0.8"`.' if place == "require" else ""
    raise InputError(f'"{place}": {problem[0].lower()}{problem[1:]}.{remedy}')
