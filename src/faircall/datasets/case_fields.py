"""Validate a flat record as a Case, and write a Case as a record."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from faircall.core.case import SPLITS, Answer, Case, Split, column_key, content_hash
from faircall.core.definition import Definition
from faircall.core.errors import HALF_A_PAIR, InputError, listing
from faircall.core.messages import Tool
from faircall.datasets.conversations import read_context
from faircall.files.tables import LONGEST_FIELD
from faircall.importers import govuk_chat, web_search
from faircall.importers.messages import read_tools
from faircall.importers.values import embedded

T = TypeVar("T")

OWN_FIELDS = ("id", "expected", "also_ok", "context", "tools", "group", "split")
LABELLED_BY, PERSON = "labelled_by", "person"
"""The metadata field that says who gave `expected`: a model's name, or PERSON."""

# The names that other tools' files use, tried when ours is absent.
_INPUT_ALIASES = (*web_search.INPUT_COLUMNS, *govuk_chat.INPUT_COLUMNS, "text")
_SPLIT_ALIASES = {"validation": "dev", "valid": "dev", "val": "dev", "training": "train"}


class CaseReader:
    """Reads records for one definition. `columns` maps our field names to the file's."""

    def __init__(self, definition: Definition, columns: Mapping[str, str] | None = None) -> None:
        self.definition = definition
        self._columns = dict(columns or {})
        if unknown := self._columns.keys() - {*definition.inputs, *OWN_FIELDS}:
            fields = listing([*definition.inputs, *OWN_FIELDS])
            raise InputError(f'"columns" maps "{min(unknown)}", which is no field. Use {fields}.')
        self._layouts: dict[tuple[str, ...], dict[str, str]] = {}

    def locate(self, names: Iterable[str]) -> dict[str, str]:
        """For each of our fields that `names` has, its name there."""
        names = tuple(names)
        if names not in self._layouts:
            free = {column_key(name): name for name in reversed(names)}
            found = {}
            for field in dict.fromkeys([*self._columns, *self.definition.inputs, *OWN_FIELDS]):
                key = next((key for key in self._spellings(field) if key in free), None)
                if key is not None:
                    found[field] = free.pop(key)
            if len(self._layouts) > 1000:
                self._layouts.clear()
            self._layouts[names] = found
        return self._layouts[names]

    def _spellings(self, field: str) -> tuple[str, ...]:
        if field in self._columns:
            return (column_key(self._columns[field]),)
        if field == "context":
            return (field, web_search.CONTEXT)
        if field == "expected":
            return (field, *govuk_chat.label_columns(self.definition), web_search.EXPECTED)
        return (column_key(field), *(_INPUT_ALIASES if self.definition.inputs == (field,) else ()))

    def read(self, record: Any, *, blank_is_none: bool = True) -> Case:
        """`blank_is_none`: whether an empty text in `expected` means that no flag applies."""
        if not isinstance(record, Mapping):
            raise InputError("a case must be an object with named fields.")
        definition, where = self.definition, self.locate(record)
        given = {field: _present(record[name]) for field, name in where.items()}

        def parsed(field: str, parse: Callable[[Any], T]) -> T | None:
            value = given.get(field)
            if value is None or (isinstance(value, str) and not value.strip()):
                return None
            try:
                return parse(value)
            except InputError as error:
                raise InputError(f'"{where[field]}" {error}') from None

        inputs = {name: self._input(name, given, record) for name in definition.inputs}
        context = parsed("context", read_context) or ()
        tools = parsed("tools", read_tools)
        expected = parsed("expected", lambda value: self._expected(value, tools))
        blank = isinstance(given.get("expected"), str) and not given["expected"].strip()
        if blank and blank_is_none:
            expected = definition.shape.blank
        also_ok = parsed("also_ok", lambda value: self._alternatives(value, tools)) or ()
        metadata = {name: value for name, value in record.items() if name not in where.values()}
        if expected is not None and column_key(where["expected"]) != "expected":
            govuk_chat.check_triggered(metadata, expected)
            expected, also_ok = web_search.read_follow_up(definition, metadata, expected, also_ok)
        try:
            fingerprint = content_hash((inputs, context, tools))
        except UnicodeEncodeError:
            raise InputError(HALF_A_PAIR) from None
        return Case(
            id=parsed("id", _name) or fingerprint,
            inputs=inputs,
            expected=expected,
            also_ok=also_ok,
            context=context,
            tools=tools,
            group=parsed("group", _name),
            split=parsed("split", _split),
            metadata=metadata,
        )

    def _input(self, name: str, given: dict[str, Any], record: Mapping[str, Any]) -> str:
        value = given.get(name)
        if value is None:
            raise InputError(
                f'"{self._columns.get(name, name)}" is missing; the fields are '
                f"{listing(record, 'and')}. Add it, or name its field under `columns`."
            )
        text = (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        )
        if len(text) > LONGEST_FIELD:
            raise InputError(f'"{name}" is over the limit of {LONGEST_FIELD:,} characters.')
        return text

    def _expected(self, value: Any, tools: tuple[Tool, ...] | None) -> Answer | None:
        if value in ("null", "?") and value not in self.definition.labels:
            return None
        return self.answer(embedded(value), tools)

    def answer(self, value: Any, tools: tuple[Tool, ...] | None) -> Answer:
        return self.definition.shape.read(govuk_chat.read_rules(self.definition, value), tools)

    def _alternatives(self, value: Any, tools: tuple[Tool, ...] | None) -> tuple[Answer, ...]:
        value = embedded(value)
        if isinstance(value, str):
            separators = ";|" if self.definition.shape.points else ",;|"  # A comma can be decimal.
            value = value.translate({ord(mark): "\n" for mark in separators}).splitlines()
            value = [item for item in value if item.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self.answer(item, tools) for item in items)


def _present(value: Any) -> Any:
    """pandas holds a missing value as NaN."""
    return None if isinstance(value, float) and math.isnan(value) else value


def _name(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _split(value: Any) -> Split:
    name = _name(value).casefold()
    for split in SPLITS:
        if split == _SPLIT_ALIASES.get(name, name):
            return split
    raise InputError(f'is "{value}". Use {listing(SPLITS)}.')


def case_record(definition: Definition, case: Case) -> dict[str, Any]:
    """A case as a case file holds it."""
    own = {
        "expected": definition.shape.written(case.expected),
        "also_ok": [definition.shape.written(answer) for answer in case.also_ok] or None,
        "context": msgspec.to_builtins(list(case.context)) or None,
        "tools": None if case.tools is None else msgspec.to_builtins(list(case.tools)),
        "group": case.group,
        "split": case.split,
    }
    present = {name: value for name, value in own.items() if value is not None}
    record = {"id": case.id, **case.inputs, **present}
    return record | {name: value for name, value in case.metadata.items() if name not in record}
