"""Build a Definition from a file, or from a document like one."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from faircall.backends.chat import ChatBackend
from faircall.backends.registry import backend_named, is_registered
from faircall.core.case import Case, content_hash
from faircall.core.definition import CaseSource, Definition, ModelSpec
from faircall.core.errors import HALF_A_PAIR, InputError, listing, located
from faircall.core.requirements import Requirement
from faircall.datasets.case_fields import OWN_FIELDS, CaseReader
from faircall.definitions.document import Included, Keys, checked, holds_text
from faircall.definitions.starters import PARTS, find_definition
from faircall.files.reading import open_text
from faircall.files.yaml_text import LARGEST, plain, read_yaml
from faircall.importers.messages import as_list, read_tools
from faircall.shapes import SHAPES
from faircall.shapes.choice import Choice
from faircall.shapes.question import rule_numbers
from faircall.shapes.scale import Scale
from faircall.shapes.shape import Shape

D = TypeVar("D", bound=Definition)

_SETTINGS = sorted({key for shape in SHAPES.values() for key in shape.settings})
# A second decision's starter, its shape, the labels that it must have, and its second input.
_PARTS: dict[str, tuple[str, type[Shape], list[str], str]] = {
    "follow_up": ("follow-up", Choice, ["answer", "ask"], "reply"),
    "argument_judge": ("argument-judge", Scale, [], "call"),
}


def read_definition(kind: type[D], reference: str | Path) -> D:
    """Read a definition from a path or a starter's name."""
    path = find_definition(reference)
    document = read_yaml(path, holds_text)
    with located(path):
        return build(kind, document, name=path.stem, folder=path.parent.absolute(), path=path)


def build(
    kind: type[D],
    document: Any,
    *,
    name: str,
    folder: Path,
    path: Path | None = None,
    implementation: Any = None,
) -> D:
    try:
        content_hash(document := plain(document))
    except UnicodeEncodeError:
        raise InputError(HALF_A_PAIR) from None
    parsed = checked(document)
    shape = _shape(parsed)
    document = {key: value for key, value in document.items() if value is not None}
    for key in ("instructions", "template"):
        if isinstance(included := getattr(parsed, key), Included):
            with open_text(folder / included.file, LARGEST) as file:
                document[key] = file.read()
    model = _model(parsed.model, folder)
    parts = {}
    for key, (starter, *_) in _PARTS.items():
        if value := getattr(parsed, key):
            with located(key):
                document[key] = _part_document(PARTS / starter if value is True else value, folder)
                parts[key] = _part(key, document[key], model, folder, implementation)
    definition = kind(
        name=name,
        shape=shape,
        model=model,
        instructions=document.get("instructions", ""),
        inputs=tuple(parsed.inputs),
        reason=shape.reason if parsed.reason is None else parsed.reason,
        words=tuple(parsed.words),
        extras=parsed.extras,
        template=document.get("template"),
        thresholds=parsed.thresholds,
        follow_up=parts.get("follow_up", False if parsed.follow_up is False else None),
        argument_judge=parts.get("argument_judge"),
        cases=tuple(
            CaseSource(file=c) if isinstance(c, str) else c for c in as_list(parsed.cases or [])
        ),
        require=parsed.require,
        guard=parsed.guard,
        cascade=parsed.cascade,
        implementation=implementation,
        folder=folder,
        path=path.absolute() if path else None,
        document=document,
    )
    _check(definition, parsed)
    reply, examples = _reply(definition, parsed), _examples(definition, parsed)
    shape.check(definition := replace(definition, reply=reply, examples=examples))
    return definition


def _shape(parsed: Keys) -> Shape:
    given = [key for key in SHAPES if getattr(parsed, key) is not None]
    if len(given) != 1:
        found = listing(given, "and") if given else "none"
        raise InputError(f"give exactly one of {listing(SHAPES, 'and')}; this has {found}.")
    kind, entries = SHAPES[given[0]], getattr(parsed, given[0])
    for key in _SETTINGS:
        if key not in kind.settings and getattr(parsed, key) not in (getattr(Keys(), key), False):
            owners = listing(name for name, shape in SHAPES.items() if key in shape.settings)
            raise InputError(f'"{key}" does not apply to {kind.key}, only with {owners}.')
    if kind.key == "tools":
        try:
            entries = read_tools(msgspec.to_builtins(entries))  # They come in vendors' forms.
        except InputError as error:
            raise InputError(f'"tools" {error}') from None
    return kind(entries, parsed.guard)


def default_follow_up(first: Definition) -> Definition:
    document = _part_document(PARTS / "follow-up", first.folder)
    return _part("follow_up", document, first.model, first.folder, first.implementation)


def _part_document(value: Any, folder: Path) -> dict[str, Any]:
    if not isinstance(value, dict):
        path = find_definition(value, folder)
        value, folder = read_yaml(path, holds_text), path.parent
    if _shape(checked(value)).prompt.observed:
        raise InputError("this must be a definition that asks, not one with tools.")
    return build(Definition, value, name="part", folder=folder).document


def _part(
    key: str, document: dict[str, Any], model: ModelSpec, folder: Path, implementation: Any
) -> Definition:
    """A second decision. Unless it names a model, it uses that of the first."""
    _, shape, labels, second = _PARTS[key]
    inherited = {"model": msgspec.to_builtins(replace(model, max_tokens=None))}
    built = build(Definition, inherited | document, name="part", folder=folder)
    fits = isinstance(built.shape, shape) and labels in ([], sorted(built.labels))
    if not fits or set(built.inputs) != {"input", second}:
        wanted = f"a {shape.key}" + f" of {listing(labels[::-1], 'and')}" * bool(labels)
        raise InputError(f"this must be {wanted}, with `inputs: [input, {second}]`.")
    own = None if "model" in document else implementation
    return replace(built, follow_up=False, implementation=own)


def _model(given: str | ModelSpec, folder: Path) -> ModelSpec:
    spec = ModelSpec(name=given.strip()) if isinstance(given, str) else given
    # A definition is stored with every run, so no secret may stand in it.
    if spec.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", spec.api_key_env):
        raise InputError('"api_key_env" takes the name of a variable, not the key itself.')
    if re.match(r"\w+://[^/]*@", spec.base_url or ""):
        raise InputError('"base_url" holds a password. Name a variable in "api_key_env" instead.')
    if spec.base_url and not (is_registered(spec.provider) and backend_named(spec).remote):
        spec = replace(spec, name=f"openai/{spec.name}")
    backend = backend_named(spec)
    if isinstance(backend, ChatBackend) and backend.remote and not spec.id:
        raise InputError(f'"{spec.name}" is not a model. Write {spec.provider}/NAME.')
    if backend.file == spec.id and os.path.isfile(folder / spec.id):
        return replace(spec, name=f"{spec.provider}/{folder / spec.id}")
    return spec


def _check(definition: Definition, parsed: Keys) -> None:
    labels = definition.labels
    if not definition.inputs or len(set(definition.inputs)) < len(definition.inputs):
        raise InputError('"inputs" must name at least one field, each once.')
    if reserved := set(definition.inputs) & set(OWN_FIELDS) - {"context"}:
        raise InputError(f'"inputs" names "{min(reserved)}", which cases already use. Rename it.')
    keys = [*definition.extras, *(labels if definition.shape.multi_label else ("score", "label"))]
    clash = parsed.reply.reason_key in keys or len(set(keys)) < len(keys)
    if clash and "extras" in definition.shape.settings:
        raise InputError('flags and extras need names of their own, and none can be "reason".')
    if definition.template is not None:
        for name in definition.inputs:
            if f"{{{name}}}" not in definition.template + definition.instructions:
                raise InputError(f'"template" has no {{{name}}}, so the model would not see it.')
    for key, names in (("thresholds", parsed.thresholds), ("guard.block", parsed.guard.block)):
        for name in names or ():
            if name not in labels:
                raise InputError(
                    f'"{key}" names "{name}", which is no label. Use {listing(labels)}.'
                )
    for metric, text in definition.require.items():
        Requirement.parse(metric, text)


def _reply(definition: Definition, parsed: Keys) -> Any:
    reply = parsed.reply
    if reply.format != "json" and definition.template is None:
        raise InputError(f'a "{reply.format}" reply needs the `template` that asks for it.')
    if reply.format == "token" and not reply.tokens:
        raise InputError('"reply" needs `tokens`: each possible reply, and what it means.')
    if reply.format == "numbered" and not definition.shape.multi_label:
        raise InputError('a "numbered" reply needs flags.')
    if unknown := set(reply.numbers.values()) - set(definition.labels):
        raise InputError(f'"reply.numbers" names "{min(unknown)}", which is no flag.')
    with located("reply.tokens"):
        tokens = {token: definition.shape.read(means) for token, means in reply.tokens.items()}
    if reply.format == "numbered" and not reply.numbers:
        return replace(reply, numbers=rule_numbers(definition))
    return replace(reply, tokens=tokens)


def _examples(definition: Definition, parsed: Keys) -> tuple[Case, ...]:
    reader, examples = CaseReader(definition), []
    for number, record in enumerate(parsed.examples, 1):
        with located(f"example {number}"):
            examples.append(reader.read(record))
            if examples[-1].expected is None:
                raise InputError('it has no "expected". Add its label.')
    return tuple(examples)
