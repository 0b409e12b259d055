"""Build a Definition from a file, or from a document like one."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from faircall.core.answers import read_answer
from faircall.core.case import Case, content_hash
from faircall.core.definition import CaseSource, Definition, ModelSpec
from faircall.core.errors import HALF_A_PAIR, InputError, listing, located
from faircall.core.requirements import Requirement
from faircall.datasets.case_fields import OWN_FIELDS, CaseReader
from faircall.definitions.document import Document, Included, checked
from faircall.definitions.shapes import shape_fields
from faircall.definitions.starters import PARTS, find_definition
from faircall.files.text import open_text
from faircall.files.yaml_text import LARGEST, plain, read_yaml
from faircall.providers.registry import PROVIDERS

D = TypeVar("D", bound=Definition)

_ASKED_ONLY = ("template", "reply", "extras", "words", "reason", "thresholds")


def read_definition(kind: type[D], reference: str | Path) -> D:
    """Read a definition from a path or a starter's name."""
    path = find_definition(reference)
    document = read_yaml(path)
    with located(path):
        return build(kind, document, name=path.stem, folder=path.parent.absolute(), path=path)


def build(
    kind: type[D],
    document: Any,
    *,
    name: str,
    folder: Path,
    path: Path | None = None,
    function: Callable[..., Any] | None = None,
) -> D:
    try:
        content_hash(document := plain(document))
    except UnicodeEncodeError:
        raise InputError(HALF_A_PAIR) from None
    parsed = checked(document)
    shaped = shape_fields(parsed)
    document = {key: value for key, value in document.items() if value is not None}
    for key in ("instructions", "template"):
        if isinstance(included := getattr(parsed, key), Included):
            with open_text(folder / included.file, LARGEST) as file:
                document[key] = file.read()
    model = _model(parsed.model, folder)
    parts = {}
    for key, default, shape in (
        ("follow_up", "follow-up", "choice"),
        ("argument_judge", "argument-judge", "scale"),
    ):
        if value := getattr(parsed, key):
            if shaped["shape"] != "tools":
                raise InputError(f'"{key}" belongs to a definition with tools.')
            with located(key):
                document[key] = _part_document(PARTS / default if value is True else value, folder)
                parts[key] = part(document[key], model, folder, shape)
    definition = kind(
        name=name,
        **shaped,
        model=model,
        instructions=document.get("instructions", ""),
        inputs=tuple(parsed.inputs),
        reason=shaped["shape"] == "scale" if parsed.reason is None else parsed.reason,
        words=tuple(parsed.words),
        extras=parsed.extras,
        template=document.get("template"),
        thresholds=parsed.thresholds,
        follow_up=parts.get("follow_up", False if parsed.follow_up is False else None),
        argument_judge=parts.get("argument_judge"),
        cases=CaseSource(file=parsed.cases) if isinstance(parsed.cases, str) else parsed.cases,
        require=parsed.require,
        guard=parsed.guard,
        cascade=parsed.cascade,
        function=function,
        folder=folder,
        path=path.absolute() if path else None,
        document=document,
    )
    _check(definition, parsed)
    return replace(
        definition, reply=_reply(definition, parsed), examples=_examples(definition, parsed)
    )


def default_follow_up(definition: Definition) -> Definition:
    document = _part_document(PARTS / "follow-up", definition.folder)
    return part(document, definition.model, definition.folder, "choice")


def _part_document(value: Any, folder: Path) -> dict[str, Any]:
    if not isinstance(value, dict):
        path = find_definition(value, folder)
        value, folder = read_yaml(path), path.parent
    if checked(value).tools is not None:
        raise InputError("this must be a definition that asks, not one with tools.")
    return build(Definition, value, name="part", folder=folder).document


def part(document: dict[str, Any], model: ModelSpec, folder: Path, shape: str) -> Definition:
    """A second decision. Unless it names a model, it uses that of the first."""
    inherited = {"model": msgspec.to_builtins(replace(model, max_tokens=None))}
    built = build(Definition, inherited | document, name="part", folder=folder)
    second = "reply" if shape == "choice" else "call"
    outcomes = shape != "choice" or set(built.labels) == {"ask", "answer"}
    if built.shape != shape or not outcomes or set(built.inputs) != {"input", second}:
        wanted = "a choice of ask and answer" if shape == "choice" else "a scale"
        raise InputError(f"this must be {wanted}, with `inputs: [input, {second}]`.")
    return replace(built, follow_up=False)


def _model(given: str | ModelSpec, folder: Path) -> ModelSpec:
    spec = ModelSpec(name=given.strip()) if isinstance(given, str) else given
    # A definition is stored with every run, so no secret may stand in it.
    if spec.api_key_env and not re.fullmatch(r"[A-Za-z_]\w*", spec.api_key_env):
        raise InputError('"api_key_env" takes the name of a variable, not the key itself.')
    if re.match(r"\w+://[^/]*@", spec.base_url or ""):
        raise InputError('"base_url" holds a password. Name a variable in "api_key_env" instead.')
    if spec.base_url and spec.provider not in PROVIDERS:
        spec = replace(spec, name=f"openai/{spec.name}")
    if spec.provider in ("local", "learned"):
        is_file = spec.id and (folder / spec.id).is_file()
        return replace(spec, name=f"{spec.provider}/{folder / spec.id}") if is_file else spec
    if spec.provider not in (*PROVIDERS, "python") or not spec.id:
        forms = [*(f"{provider}/NAME" for provider in PROVIDERS), "python/FILE:FUNCTION"]
        raise InputError(
            f'"{spec.name}" is not a model. Use {listing([*forms, "local", "learned"])}.'
        )
    return spec


def _check(definition: Definition, parsed: Document) -> None:
    labels = definition.labels
    if definition.shape == "tools":
        for key in _ASKED_ONLY:
            if getattr(parsed, key) not in (getattr(Document(), key), False):
                raise InputError(f'"{key}" does not apply to tools, where the model is not asked.')
    if not definition.inputs or len(set(definition.inputs)) < len(definition.inputs):
        raise InputError('"inputs" must name at least one field, each once.')
    if reserved := set(definition.inputs) & set(OWN_FIELDS):
        raise InputError(f'"inputs" names "{min(reserved)}", which cases already use. Rename it.')
    keys = [*definition.extras, *(labels if definition.shape == "flags" else ("score", "label"))]
    if parsed.reply.reason_key in keys or len(set(keys)) < len(keys):
        raise InputError('flags and extras need names of their own, and none can be "reason".')
    one_each = len(parsed.words) == len({word.casefold() for word in parsed.words}) == len(labels)
    if parsed.words and (definition.shape != "scale" or not one_each):
        raise InputError('"words" needs one different word for each point of a scale.')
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
    if definition.shape != "scale" and not all(0 < p <= 1 for p in parsed.thresholds.values()):
        raise InputError('"thresholds" are probabilities: above 0, and at most 1.')
    for metric, text in definition.require.items():
        Requirement.parse(metric, text)


def _reply(definition: Definition, parsed: Document) -> Any:
    reply = parsed.reply
    if reply.format != "json" and definition.template is None:
        raise InputError(f'a "{reply.format}" reply needs the `template` that asks for it.')
    if reply.format == "token" and not reply.tokens:
        raise InputError('"reply" needs `tokens`: each possible reply, and what it means.')
    if reply.format == "numbered" and definition.shape != "flags":
        raise InputError('a "numbered" reply needs flags.')
    if unknown := set(reply.numbers.values()) - set(definition.labels):
        raise InputError(f'"reply.numbers" names "{min(unknown)}", which is no flag.')
    with located("reply.tokens"):
        tokens = {token: read_answer(definition, means) for token, means in reply.tokens.items()}
    if reply.format == "numbered" and not reply.numbers:
        return replace(reply, numbers={str(n): x for n, x in enumerate(definition.labels, 1)})
    return replace(reply, tokens=tokens)


def _examples(definition: Definition, parsed: Document) -> tuple[Case, ...]:
    reader, examples = CaseReader(definition), []
    for number, record in enumerate(parsed.examples, 1):
        with located(f"example {number}"):
            examples.append(reader.read(record))
            if examples[-1].expected is None:
                raise InputError('it has no "expected". Add its label.')
            if definition.shape == "tools" and not isinstance(record.get("arguments", {}), dict):
                raise InputError('"arguments" must be a mapping, such as {query: weather}.')
    return tuple(examples)
