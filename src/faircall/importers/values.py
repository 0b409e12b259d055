"""Read the loosely typed values in other programs' files: nested JSON, times and booleans."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from faircall.core.case import column_key
from faircall.core.errors import InputError
from faircall.core.spelling import number, truth

_LONGEST_LITERAL = 2**18
_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"), ("0.0", "1.0"))


def embedded(value: Any) -> Any:
    """A cell's list or object, in JSON or as pandas saves it; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
        if "'" in value and len(value) <= _LONGEST_LITERAL:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(value.strip())))
    return value


def first(record: Any, *names: str) -> Any:
    """The first of these fields that has a value."""
    if isinstance(record, dict):
        for name in names:
            if (value := record.get(name)) is not None and value != "":
                return value
    return None


def value_at(record: Mapping[str, Any], path: str) -> Any:
    """The field of that name, or else the value at a path such as `annotations.0.label`."""
    if path in record:
        return record[path]
    value: Any = record
    for step in path.split("."):
        value = embedded(value)
        if isinstance(value, Mapping):
            value = value.get(step if step in value else field_name(value, column_key(step)))
        elif isinstance(value, list | tuple) and re.fullmatch(r"-?\d{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return None
    return value


def paths_in(value: Any, depth: int = 4) -> Iterator[str]:
    """The names and paths that `value_at` finds in a record, through the first item of a list."""
    value = embedded(value)
    items = value.items() if isinstance(value, Mapping) else ()
    for name, inner in enumerate(value[:1]) if isinstance(value, list) else items:
        yield str(name)
        yield from (f"{name}.{path}" for path in (paths_in(inner, depth - 1) if depth else ()))


def objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def moment(value: Any) -> datetime | None:
    """An unambiguous date or time, or Unix seconds or milliseconds. Without a zone it is UTC."""
    try:
        if (seconds := number(value)) is not None and seconds > 1e8:
            return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC)
        text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", str(value).strip().removesuffix(" UTC"))
        if dotted := re.match(r"(\d\d?)\.(\d\d?)\.(\d{4})", text):
            text = f"{dotted[3]}-{dotted[2]:0>2}-{dotted[1]:0>2}{text[dotted.end() :]}"
        elif re.fullmatch(r"\d\d? [A-Za-z]{3} \d{4}", text):
            return datetime.strptime(text, "%d %b %Y").replace(tzinfo=UTC)
        found = datetime.fromisoformat(text)
    except (ValueError, OverflowError, OSError):
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def field_name(record: Mapping[str, Any], key: str) -> str | None:
    """The record's own spelling of the field `key`, if it has that field."""
    return next((name for name in record if column_key(name) == key), None)


def truth_in(record: Mapping[str, Any], key: str) -> bool | None:
    """The boolean in the field `key`; None if it is absent or empty."""
    if (name := field_name(record, key)) is None or record[name] in (None, ""):
        return None
    if (found := truth(record[name])) is None:
        raise InputError(f'"{name}" is "{record[name]}". Use true or false.')
    return found


def truth_like(value: bool, like: Any) -> Any:
    """True or false, spelled as `like` is."""
    if truth(like) is None:
        return value
    if not isinstance(like, str):
        return type(like)(value)
    text = like.strip()
    word = next((pair for pair in _PAIRS if text.casefold() in pair), _PAIRS[0])[value]
    return word.upper() if text.isupper() else word.title() if text.istitle() else word
