"""Validate a flat record as a Case, and write a Case as a record."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from faircall.core.case import SPLITS, Answer, Case, Split, column_key, content_hash
from faircall.core.definition import Definition
from faircall.core.errors import HALF_A_PAIR, InputError, listing, nearest
from faircall.core.messages import Message, Tool
from faircall.datasets.conversations import is_conversation, read_context, read_text
from faircall.files.frames import plain_value
from faircall.files.tables import LONGEST_FIELD
from faircall.importers import govuk_chat, web_search
from faircall.importers.messages import as_list, read_call, read_tools
from faircall.importers.values import embedded, first, paths_in, value_at
from faircall.shapes.prompt import transcript

T = TypeVar("T")

OWN_FIELDS = ("id", "expected", "also_ok", "context", "tools", "group", "split")
LABELLED_BY, PERSON = "labelled_by", "person"
"""The metadata field that says who gave `expected`: a model's name, or PERSON."""

# The names that other tools' files use, tried when ours is absent.
_INPUT_ALIASES = (*web_search.INPUT_COLUMNS, *govuk_chat.INPUT_COLUMNS, "text", "messages")
_SPLIT_ALIASES = {"validation": "dev", "valid": "dev", "val": "dev", "training": "train"}


class CaseReader:
    """Reads records for one definition. `columns` maps our field names to the file's, or
    to paths into its nested values."""

    def __init__(self, definition: Definition, columns: Mapping[str, str] | None = None) -> None:
        self.definition = definition
        self.columns = dict(columns or {})
        if unknown := self.columns.keys() - {*definition.inputs, *OWN_FIELDS}:
            fields = listing([*definition.inputs, *OWN_FIELDS])
            raise InputError(f'"columns" maps "{min(unknown)}", which is no field. Use {fields}.')
        self._layouts: dict[tuple[str, ...], dict[str, str]] = {}

    def locate(self, names: Iterable[str]) -> dict[str, str]:
        """For each of our fields that `names` has, its name there."""
        names = tuple(names)
        if names not in self._layouts:
            free = {column_key(name): name for name in reversed(names)}
            found, roots = {}, set()
            for field in dict.fromkeys([*self.columns, *self.definition.inputs, *OWN_FIELDS]):
                keys = (key for key in self._spellings(field) if key in free)
                path = self.columns.get(field, "")
                if key := next((key for key in keys if path or key not in roots), None):
                    found[field] = free.pop(key)
                elif (root := column_key(path.partition(".")[0])) in free and path:
                    found[field] = path
                    roots.add(root)
            if len(self._layouts) > 1000:
                self._layouts.clear()
            self._layouts[names] = found
        return self._layouts[names]

    def _spellings(self, field: str) -> tuple[str, ...]:
        if field in self.columns:
            return (column_key(self.columns[field]),)
        if field in self.definition.inputs:
            return (column_key(field), *_INPUT_ALIASES * (len(self.definition.inputs) == 1))
        if field == "context":
            return (field, web_search.CONTEXT)
        if field == "expected":
            tools = ["expected_tools"] * self.definition.shape.prompt.observed
            return (field, *govuk_chat.label_columns(self.definition), web_search.EXPECTED, *tools)
        return (field,)

    def read(self, record: Any, *, blank_is_none: bool = True) -> Case:
        """`blank_is_none`: whether an empty text in `expected` means that no flag applies."""
        if not isinstance(record, Mapping):
            raise InputError("a case must be an object with named fields.")
        definition, where = self.definition, self.locate(record)
        given = {field: plain_value(value_at(record, name)) for field, name in where.items()}
        inputs = {}
        earlier: tuple[Message, ...] = ()
        for name in definition.inputs:
            if (value := given.pop(name, None)) is None:
                column = self.columns.get(name, name)
                if where.get(name) in record:
                    raise InputError(f'"{where[name]}" is null. Give a text, or remove the case.')
                raise InputError(
                    f'"{column}" is missing. {nearest(column, paths_in(record))} Add it, or name '
                    "its field under `columns`."
                )
            try:
                inputs[name], turns = self._input(name, value)
            except InputError as error:
                raise InputError(f'"{where[name]}" {error}') from None
            earlier += turns

        # Unquoted, these annotations would be evaluated for every case.
        def parsed(field: str, parse: "Callable[[Any], T]") -> "T | None":
            value = given.get(field)
            if value is None or (isinstance(value, str) and not value.strip()):
                return None
            try:
                return parse(value)
            except InputError as error:
                raise InputError(f'"{where[field]}" {error}') from None

        context = (parsed("context", read_context) or ()) + earlier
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

    def _input(self, name: str, value: Any) -> tuple[str, tuple[Message, ...]]:
        """An input's text, and the turns before it where it is given as chat messages."""
        definition = self.definition
        earlier: tuple[Message, ...] = ()
        if isinstance(value, str):
            text = value
        elif not is_conversation(value):
            text = read_text(value)
        else:
            turns = read_context(value)
            # A template need not show `context`, and would then hide the earlier turns.
            has_context = definition.template is None and "context" not in definition.inputs
            if turns[-1].role == "user" and name == definition.inputs[0] and has_context:
                text, earlier = turns[-1].content, turns[:-1]
            elif definition.shape.prompt.observed:
                raise InputError("does not end with the user's turn. Remove the turns after that.")
            else:
                lone = len(turns) == 1 and not turns[0].tool_calls
                text = turns[0].content if lone else transcript(turns)
        if len(text) > LONGEST_FIELD:
            raise InputError(f"is over the limit of {LONGEST_FIELD:,} characters.")
        return text, earlier

    def _expected(self, value: Any, tools: tuple[Tool, ...] | None) -> Answer | None:
        if value in ("null", "?") and value not in self.definition.labels:
            return None
        return self.answer(embedded(value), tools)

    def answer(self, value: Any, tools: tuple[Tool, ...] | None) -> Answer:
        if isinstance(value, (list, dict)) and self.definition.shape.prompt.observed:
            names = [read_call(item).name or first(item, "tool_name") for item in as_list(value)]
            value = names if all(names) and value != {} else value
        return self.definition.shape.read(govuk_chat.read_rules(self.definition, value), tools)

    def _alternatives(self, value: Any, tools: tuple[Tool, ...] | None) -> tuple[Answer, ...]:
        value = embedded(value)
        if isinstance(value, str):
            separators = ";|" if self.definition.shape.points else ",;|"  # A comma can be decimal.
            value = value.translate({ord(mark): "\n" for mark in separators}).splitlines()
            value = [item for item in value if item.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self.answer(item, tools) for item in items)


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
