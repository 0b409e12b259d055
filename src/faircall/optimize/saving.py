"""Write a changed definition as its author would have edited it."""

import difflib
import os
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import FoldedScalarString, LiteralScalarString

from faircall.core.errors import InputError
from faircall.definitions.document import holds_text
from faircall.definitions.references import files_of, references
from faircall.files.reading import open_text
from faircall.files.writing import check_new, check_writable, replacing
from faircall.files.yaml_text import LARGEST, WHOLE_NUMBER, parse, plain
from faircall.pipeline.decision import Decision, load

YAML_SUFFIXES = (".yaml", ".yml")
_WIDTH = 100


def _editor() -> YAML:
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = _WIDTH
    editor.indent(mapping=2, sequence=4, offset=2)
    return editor


def revised_yaml(decision: Decision, folder: Path) -> str:
    """The text of `decision`'s own file with its changes made, to be saved in `folder`."""
    editor, tree, before = _editor(), {}, {}
    if decision.path and decision.path.is_file():
        with open_text(decision.path, LARGEST) as file:
            tree = parse(editor, file.read(), holds_text)
        before = load(decision.path).document
    for key in before.keys() - decision.document.keys():
        del tree[key]
    for key, value in decision.document.items():
        if key not in before or before[key] != value:
            tree[key] = _merged(tree.get(key), value)
    _move_paths(tree, decision.folder, folder.absolute())
    editor.dump(tree, text := StringIO())
    return text.getvalue()


def _merged(old: Any, new: Any) -> Any:
    """`new`, keeping those nodes of `old` that are unchanged, and so their comments."""
    if plain(old) == new:
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        keys = {next(iter(plain({key: None}))): key for key in old}
        for name in keys.keys() - new.keys():
            del old[keys[name]]
        for name, value in new.items():
            key = keys.get(name, int(name) if WHOLE_NUMBER.fullmatch(name) else name)
            old[key] = _merged(old.get(key), value)
        return old
    if isinstance(new, dict):
        return _merged({}, new) if new else new
    if isinstance(new, list):
        kept = [*(old if isinstance(old, list) else ()), *[None] * len(new)]
        items = [
            _merged(was if plain(was) == item else None, item)
            for was, item in zip(kept, new, strict=False)
        ]
        if isinstance(old, list):
            old[:] = items
            return old
        return items
    if isinstance(new, str) and new.replace("\n", "").isprintable() and new == new.strip():
        if "\n" in new:
            return LiteralScalarString(new)
        if len(new) > _WIDTH and "  " not in new:
            return FoldedScalarString(new)
    return new


def _move_paths(tree: dict[str, Any], home: Path, folder: Path) -> None:
    """Paths are relative to the file, so they change when it is saved elsewhere."""
    for holder, key, file, prefix, suffix in list(references(tree, home)):
        if home != folder or Path(holder[key].removeprefix(prefix)).is_absolute():
            relative = Path(os.path.relpath(file.resolve(), folder.resolve()))
            is_far = relative.parts[:3] == ("..",) * 3
            holder[key] = prefix + (file if is_far else relative).as_posix() + suffix


def check_target(start: Decision, path: Path, *, force: bool) -> None:
    """`force` allows a file to be replaced, but never one that `start` is made of."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"{path}: the new definition is YAML. End its name with .yaml.")
    if start.path and start.path.resolve() == path.resolve():
        raise InputError(f"{path} is the original, which is left untouched. Name another file.")
    check_writable(path, files_of(start))
    if not force:
        check_new(path, "Name another file, or replace it with --force (force=True in Python).")


def save(decision: Decision, path: Path, *, force: bool) -> None:
    """Write `decision` as an edited copy of the file that it was loaded from."""
    check_target(decision, path, force=force)
    with replacing(path) as file:
        file.write(revised_yaml(decision, path.parent))


def yaml_diff(start: Decision, decision: Decision, path: Path) -> str:
    before, after = (revised_yaml(each, path.parent).splitlines() for each in (start, decision))
    return "\n".join(difflib.unified_diff(before, after, start.name, path.name, n=2, lineterm=""))
