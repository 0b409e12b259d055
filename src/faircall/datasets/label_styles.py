"""Write a label the way that a file already writes its labels."""

from collections.abc import Iterator
from typing import Any

from faircall.core.case import Answer
from faircall.core.definition import Definition
from faircall.core.spelling import truth
from faircall.datasets.row_text import Record
from faircall.files.tables import column_key
from faircall.importers import govuk_chat, web_search
from faircall.importers.values import truth_like


def spellings(definition: Definition, answer: Answer, like: Any, *, table: bool) -> Iterator[Any]:
    """Ways to write `answer`, the most like `like` first. Not all need read back as `answer`."""
    if isinstance(answer, tuple) and definition.shape.multi_label:
        yield from govuk_chat.rule_spellings(definition, answer, like)
        if truth(like) is not None:
            yield truth_like(bool(definition.shape.fired(answer)), like)
        if table:
            yield ", ".join(answer) or "none"
    elif isinstance(answer, tuple) and isinstance(like, int) and truth(answer[0]) is not None:
        yield truth_like(bool(truth(answer[0])), like)
    plain = definition.shape.written(answer)
    yield str(plain) if isinstance(like, str) and isinstance(plain, int | float) else plain
    yield list(answer) if isinstance(answer, tuple) else answer


def alternatives(definition: Definition, answers: tuple[Answer, ...], *, table: bool) -> list[Any]:
    """Ways to write `also_ok`."""
    items = [definition.shape.written(answer) for answer in answers]
    words = [(", ".join(a) or "none") if isinstance(a, tuple) else f"{a:g}" for a in answers]
    return ["; ".join(words), items] if table else [items]


def second_labels(
    record: Record, column: str, value: Any, expected: Answer, also_ok: tuple[Answer, ...]
) -> tuple[Record, tuple[Answer, ...]]:
    """Other tools' second label column, kept in step, and the `also_ok` that it cannot hold."""
    if column_key(column) == "expected":
        return {}, also_ok
    follow_up, rest = web_search.write_follow_up(record, column, value, expected, also_ok)
    return govuk_chat.write_triggered(record, expected) | follow_up, rest
