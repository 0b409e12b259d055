"""The other files that a definition names."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from faircall.backends.encoders.catalogue import SIZES
from faircall.backends.registry import model_file
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.definitions.starters import PARTS, find_definition
from faircall.files.yaml_text import read_yaml

_PARTS = ("follow_up", "argument_judge")


class Reference(NamedTuple):
    """`holder[key]` is `prefix`, the name of `file`, and `suffix`."""

    holder: Any
    key: str | int
    file: Path
    prefix: str = ""
    suffix: str = ""


def references(document: Any, folder: Path) -> Iterator[Reference]:
    """Each place where a definition's `document` names a file or a folder that exists."""
    if isinstance(document, dict):
        named = _named(document, folder)
        yield from (each for each in named if each.file != folder and os.path.exists(each.file))


def _named(document: dict[str, Any], folder: Path) -> Iterator[Reference]:
    for key, value in document.items():
        if key in ("instructions", "template", "cases", "cascade") and isinstance(value, dict):
            yield Reference(value, "file", folder / str(value.get("file", "")))
            if key == "cascade" and value.get("encoder", "") not in SIZES:
                yield Reference(value, "encoder", folder / str(value.get("encoder", "")))
        elif key == "cases" and isinstance(value, list):
            for index, item in enumerate(value):
                if isinstance(item, dict):
                    yield from _named({key: item}, folder)
                else:
                    yield Reference(value, index, folder / str(item))
        elif key == "cases":
            yield Reference(document, key, folder / str(value))
        elif key in _PARTS and isinstance(value, dict):
            yield from _named(value, folder)
        elif key in _PARTS and isinstance(value, str):
            with suppress(InputError):
                if (file := find_definition(value, folder)).parent != PARTS:
                    yield Reference(document, key, file)
        elif key == "model":
            holder, name = (value, "name") if isinstance(value, dict) else (document, key)
            model = str(holder.get(name, ""))
            if path := model_file(model):
                prefix, _, suffix = model.partition(f"/{path}")
                yield Reference(holder, name, folder / path, f"{prefix}/", suffix)


def files_of(definition: Definition) -> list[Path]:
    """The definition's own file and all that it reads, none of which a command may write over."""
    found = [each.file for each in references(definition.document, definition.folder)]
    # The document holds included texts and parts, but no longer the names of their files.
    waiting = [definition.path] if definition.path else []
    while waiting:
        found.append(path := waiting.pop())
        with suppress(InputError):
            for each in references(read_yaml(path), path.parent.resolve()):
                is_new_part = each.key in _PARTS and each.file not in found
                (waiting if is_new_part else found).append(each.file)
    return found
