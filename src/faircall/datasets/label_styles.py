"""Write a label the way that a file already writes its labels."""

import re
from collections.abc import Iterator
from typing import Any

from faircall.core.answers import find_label, truth, written
from faircall.core.case import Answer, Labels
from faircall.core.definition import ASK, Definition
from faircall.datasets.conversations import embedded
from faircall.datasets.row_text import Record
from faircall.files.tables import column_key

_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"), ("0.0", "1.0"))
_FOLLOW_UP = "follow_up_expected"


def spellings(definition: Definition, answer: Answer, like: Any, *, table: bool) -> Iterator[Any]:
    """Ways to write `answer`, the most like `like` first. Not all need read back as `answer`."""
    if isinstance(answer, tuple) and definition.fires:
        yield from _fired(definition, answer, like)
        if table:
            yield ", ".join(answer) or "none"
    elif isinstance(answer, tuple) and isinstance(like, int) and truth(answer[0]) is not None:
        yield truth_like(bool(truth(answer[0])), like)
    plain = written(definition, answer)
    yield str(plain) if isinstance(like, str) and isinstance(plain, int | float) else plain
    yield list(answer) if isinstance(answer, tuple) else answer


def _fired(definition: Definition, answer: Labels, like: Any) -> Iterator[Any]:
    parsed = embedded(like)
    by_number = definition.reply.numbers or {str(n): x for n, x in enumerate(definition.labels, 1)}
    numbers = [number for number, name in by_number.items() if name in answer]
    if isinstance(parsed, dict):
        named = {find_label(key, definition.labels) or key: key for key in parsed}
        yield {named.get(name, name): name in answer for name in (*named, *answer)}
    elif isinstance(parsed, list) and definition.shape == "flags":
        if parsed and all(type(item) is int for item in parsed):
            yield [int(number) for number in numbers if number.isdecimal()]
        yield list(answer)
    elif isinstance(like, str) and re.match(r"\s*(true|false)\s*\|", like, re.IGNORECASE):
        yield f'True | "{", ".join(numbers)}"' if answer else "False | None"
    elif truth(like) is not None:
        yield truth_like(bool(definition.fired(answer)), like)


def truth_like(value: bool, like: Any) -> Any:
    """True or false, spelled as `like` is."""
    if truth(like) is None:
        return value
    if not isinstance(like, str):
        return type(like)(value)
    text = like.strip()
    word = next((pair for pair in _PAIRS if text.casefold() in pair), _PAIRS[0])[value]
    return word.upper() if text.isupper() else word.title() if text.istitle() else word


def alternatives(definition: Definition, answers: tuple[Answer, ...], *, table: bool) -> list[Any]:
    """Ways to write `also_ok`."""
    items = [written(definition, answer) for answer in answers]
    words = [(", ".join(a) or "none") if isinstance(a, tuple) else f"{a:g}" for a in answers]
    return ["; ".join(words), items] if table else [items]


def second_labels(
    record: Record, column: str, value: Any, expected: Answer, also_ok: tuple[Answer, ...]
) -> tuple[Record, tuple[Answer, ...]]:
    """Other tools' second label column, kept in step, and the `also_ok` that it cannot hold."""
    if column_key(column) == "expected":
        return {}, also_ok
    names = {column_key(name): name for name in record}
    fields: Record = {}
    if name := names.get("expected_triggered"):
        fields[name] = truth_like(bool(expected), record[name])
    # Beside a call, the second column says that a question is right too.
    asks = (ASK,) in also_ok if truth(value) else expected == (ASK,) and truth(value) is False
    name = names.get(_FOLLOW_UP)
    # "No call" is spelled by the first column alone; "ask" and "answer" need the second.
    needs_second = asks or (bool(expected) and truth(value) is False)
    if name or (needs_second and column_key(column) == "web_search_expected"):
        said = truth_like(asks, value) if expected else ""
        fields[name or _FOLLOW_UP] = said
        if truth(value):
            also_ok = tuple(answer for answer in also_ok if answer != (ASK,))
    return fields, also_ok
