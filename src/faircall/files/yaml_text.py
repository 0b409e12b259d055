"""YAML 1.2, within limits on size, nesting and aliases."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarstring import walk_tree

from faircall.core.errors import InputError
from faircall.files.reading import open_text

LARGEST = 2**20
DEEPEST = 50
MOST_VALUES = 100_000
_MOST_CHARACTERS = 16 * 2**20
_CONVERTED = {f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "timestamp")}
WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]*")
"""A text that reads back the same after it has been a number."""

Place = Sequence[str]
"""The keys that lead to a value."""


def read_yaml(path: Path, holds_text: Callable[[Place], bool] = lambda _: False) -> Any:
    """Plain JSON-like data, with every key as text."""
    with open_text(path, LARGEST) as file:
        text = file.read()
    try:
        if "*" in text or sum(map(text.count, "[{-:?")) > DEEPEST:
            _check_limits(path, text)
        return plain(parse(YAML(typ="safe", pure=True), text, holds_text))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem).partition(" with value")[0]
        remedy = 'Indent with spaces, and quote text that holds ": " or starts with a symbol.'
        if odd := re.search(r"^ *(\w+:)?\N{NO-BREAK SPACE}", text, re.MULTILINE):
            line = text.count("\n", 0, odd.end()) + 1
            remedy = f"Line {line} has a no-break space. Replace it with a plain one."
        raise InputError(
            f"{path}, line {mark.line + 1}: not valid YAML ({problem}). {remedy}"
        ) from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        raise InputError(f"{path}: not valid YAML ({error}).") from None


def parse(reader: YAML, text: str, holds_text: Callable[[Place], bool]) -> Any:
    """In the places that `holds_text` picks, and in their keys, `007` and `1.10` stay text."""
    if (root := reader.compose(text)) is None:
        return None
    _keep_spelling(root, (), holds_text)
    return reader.constructor.construct_document(root)


def _keep_spelling(node: nodes.Node, place: Place, holds_text: Callable[[Place], bool]) -> None:
    if isinstance(node, nodes.MappingNode):
        for key, value in node.value:
            _keep_spelling(key, place, holds_text)
            _keep_spelling(value, (*place, str(key.value)), holds_text)
    elif isinstance(node, nodes.SequenceNode):
        for item in node.value:
            _keep_spelling(item, place, holds_text)
    elif node.tag in _CONVERTED and holds_text(place) and not WHOLE_NUMBER.fullmatch(node.value):
        node.tag = "tag:yaml.org,2002:str"


def _check_limits(path: Path, text: str) -> None:
    """Measure the document as if its aliases were written out, without writing them out."""
    sizes: dict[str, tuple[int, int, int]] = {}
    open_nodes: list[tuple[str | None, int, int]] = []
    values = characters = deepest = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.CollectionStartEvent):
            open_nodes.append((event.anchor, values, characters))
            values, deepest = values + 1, max(deepest, len(open_nodes))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, values_before, characters_before = open_nodes.pop()
            if anchor:
                depth = deepest - len(open_nodes)
                sizes[anchor] = (values - values_before, characters - characters_before, depth)
        elif isinstance(event, events.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                sizes[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, events.AliasEvent):
            endless = any(anchor == event.anchor for anchor, _, _ in open_nodes)
            more = (MOST_VALUES, 0, 0) if endless else sizes.get(event.anchor, (1, 0, 0))
            values, characters = values + more[0], characters + more[1]
            deepest = max(deepest, len(open_nodes) + more[2])
        place = f"{path}, line {event.start_mark.line + 1}"
        if deepest > DEEPEST:
            raise InputError(f"{place}: nested deeper than the limit of {DEEPEST} levels.")
        if values > MOST_VALUES or characters > _MOST_CHARACTERS:
            raise InputError(
                f"{place}: with its aliases written out, the file is over the limit of "
                f"{MOST_VALUES:,} values or 16 MB. Use fewer aliases."
            )


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def to_yaml(document: Any) -> str:
    """A document as people would write it: long texts as blocks, or quoted where a block would
    change them."""
    writer, text, copy = YAML(), StringIO(), plain(document)
    writer.width = 100
    writer.indent(mapping=2, sequence=4, offset=2)
    walk_tree(copy)
    writer.dump(copy, text)
    with suppress(YAMLError):
        read_back = plain(YAML(typ="safe", pure=True).load(text.getvalue()))
        if "\r" not in text.getvalue() and read_back == plain(document):
            return text.getvalue()
    writer, text = YAML(), StringIO()
    writer.default_style, writer.width = '"', LARGEST  # type: ignore[assignment]
    writer.dump(plain(document), text)
    return text.getvalue()
