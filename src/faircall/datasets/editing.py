"""Change labels in a case file, at once and atomically, and leave everything else as it is."""

import codecs
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Answer, Case, column_key
from faircall.core.errors import InputError
from faircall.core.spelling import truth
from faircall.datasets.case_fields import LABELLED_BY, PERSON
from faircall.datasets.cases import CaseFile
from faircall.datasets.row_text import JsonForm, Record, TableForm, json_starts, line_starts
from faircall.datasets.sources import prepared
from faircall.files.reading import encoding_of, is_piped, open_bytes
from faircall.files.records import is_json_lines, json_records
from faircall.files.tables import cell
from faircall.files.writing import replacing
from faircall.importers import govuk_chat, web_search
from faircall.importers.values import field_name, truth_like

NOTE = "review_note"
LARGEST = 256 * 2**20
_UNLABELLED = "?"
_STARTERS = (Path(__file__).parents[1] / "starters").resolve()


class FileChanged(InputError):
    """Something else changed the file, so nothing was written."""


def field_of(case: Case, name: str) -> str:
    """A metadata field as text, however the file spells its name."""
    value = case.metadata.get(field_name(case.metadata, name) or name)
    return "" if value is None else str(value)


class CaseEditor:
    """The cases of a file as it was when read. Once a method returns, its change is on disk.

    If anything else has changed the file, each raises FileChanged: go on with a new editor.
    """

    def __init__(self, file: CaseFile) -> None:
        self.path, self._reader = file.path, file.reader
        if self.path.resolve().is_relative_to(_STARTERS):
            raise InputError(
                f"{self.path.name} is part of faircall, and is not for editing. Make your own copy "
                f"first: faircall init {self.path.stem}"
            )
        with open_bytes(self.path, LARGEST) as content:
            self._bytes = content.read(LARGEST)
        self._source = file.source
        if not self._source.editable or is_piped(self.path) or self.path.suffix.lower() == ".gz":
            raise InputError(
                f"Labels cannot be written to {self.path}. Save it as CSV or JSON Lines, not "
                "compressed, and review that file."
            )
        self.cases = list(file)
        self._encoding = encoding_of(self.path)
        if self._bytes.startswith(codecs.BOM_UTF16_BE):
            self._encoding = "utf_16_be"  # Plain "utf_16" would write the other byte order.
        table = self._source.table
        self._is_table = table is not None
        placed: list[Any] = list(table.rows() if table else json_records(self.path))
        self._refuse_if_changed()
        text = self._bytes.decode(self._encoding)
        if text.encode(self._encoding) != self._bytes:
            raise InputError(f"{self.path} would change in being rewritten. Save it as UTF-8.")
        self._mark = "\ufeff" * text.startswith("\ufeff")
        text = text.removeprefix(self._mark)
        if table or is_json_lines(self.path):
            lines = line_starts(text)
            starts = [lines[int(str(place).split()[-1]) - 1] for place, _ in placed]
        else:
            starts = json_starts(text)
        # Each row keeps whatever lies between it and the next.
        self._head, *self._rows = (text[a:b] for a, b in pairwise([0, *starts, len(text)]))
        # A short row reads as one whose last cells are empty.
        empty = {name.strip(): "" for name in table.header if name.strip()} if table else {}
        self._records: list[Record] = [empty | record for _, record in placed]
        self._names = dict.fromkeys(name for record in self._records for name in record)
        for field, column in self._reader.locate(self._names).items():
            if field in ("expected", "also_ok") and column not in self._names:
                raise InputError(
                    f'{self.path}: labels cannot be written inside "{column}". Make a flat copy '
                    "with `faircall eval --out cases.jsonl`, and review that file."
                )
        escapes = not self._encoding.startswith("utf") or (text.isascii() and "\\u" in text)
        self._form = TableForm(table) if table else JsonForm(ascii_only=escapes)
        self._spelled = Counter(map(self._spelling, self._records, self.cases))
        # For each change, the arguments of `_commit` that undo it.
        self._history: list[tuple[str, dict[int, str], dict[int, Record], int, Case]] = []

    @property
    def is_stale(self) -> bool:
        try:
            return self.path.read_bytes() != self._bytes
        except OSError:
            return True

    @property
    def undoable(self) -> int:
        return len(self._history)

    def label(self, index: int, expected: Answer, also_ok: tuple[Answer, ...] = ()) -> None:
        """Give a case its label and the other answers that count as right, as a person's."""
        record, definition = self._records[index], self._reader.definition
        also_ok = tuple(dict.fromkeys(answer for answer in also_ok if answer != expected))
        column, others = self._name(record, "expected"), self._name(record, "also_ok")
        signed = {self._name(record, LABELLED_BY): PERSON}
        attempts: list[Record] = [signed] if self.cases[index].expected is not None else []
        for value in self._spellings(expected, self._like(index), column):
            second, rest = Record(), also_ok
            if column_key(column) != "expected":
                # Other tools have a second label column, which is kept in step.
                second, rest = web_search.write_follow_up(record, column, value, expected, also_ok)
                second = govuk_chat.write_triggered(record, expected) | second
            items = [definition.shape.written(answer) for answer in rest]
            words = [(", ".join(a) or "none") if isinstance(a, tuple) else f"{a:g}" for a in rest]
            forms = ["; ".join(words), items] if self._is_table else [items]
            listed = [{others: form} for form in forms] if rest or record.get(others) else [{}]
            attempts += [{column: value} | second | each | signed for each in listed]
        # Keep the first spelling that reads back as the label.
        for fields in attempts:
            with suppress(InputError):
                changed = self._with(record, fields)
                blank = not self._is_table or changed.get(LABELLED_BY) == PERSON
                read = self._reader.read(
                    prepared(self._reader, self._source, changed), blank_is_none=blank
                )
                if (read.expected, {*read.also_ok}) == (expected, {*also_ok}):
                    break
        else:
            raise InputError(f"{self.path} has no way to hold that label. Check its columns.")
        self._change(index, fields, replace(read, id=self.cases[index].id))

    def note(self, index: int, text: str) -> None:
        """Set a case's note. Its label, and who gave that, stay as they are."""
        record, case = self._records[index], self.cases[index]
        text = "\n".join(text.strip().splitlines())
        if text == field_of(case, NOTE):
            return
        name = self._name(record, NOTE)
        self._change(index, {name: text}, replace(case, metadata=case.metadata | {name: text}))

    def undo(self) -> int:
        """Put back exactly the text that the last change replaced, and give its case's index."""
        if not self._history:
            raise InputError("There is nothing to undo.")
        self._commit(*self._history[-1])
        *_, index, _ = self._history.pop()
        return index

    def _name(self, record: Record, field: str) -> str:
        """What this row, or else any other, calls a field."""
        for names in (record, self._names):
            if found := self._reader.locate(names).get(field) or field_name(names, field):
                return found
        return self._reader.columns.get(field, field)

    def _spellings(self, answer: Answer, like: Any, column: str) -> Iterator[Any]:
        """Ways to write `answer`, the closest to `like` first. Some may not read back as it."""
        definition = self._reader.definition
        if column_key(column) == web_search.EXPECTED and truth(like) is None:
            like = False
        if isinstance(answer, tuple) and definition.shape.multi_label:
            yield from govuk_chat.rule_spellings(definition, answer, like)
            if truth(like) is not None:
                yield truth_like(bool(definition.shape.fired(answer)), like)
            if self._is_table:
                yield ", ".join(answer) or "none"
        elif isinstance(answer, tuple) and isinstance(like, int) and truth(answer[0]) is not None:
            yield truth_like(bool(truth(answer[0])), like)
        plain = definition.shape.written(answer)
        yield str(plain) if isinstance(like, str) and isinstance(plain, int | float) else plain
        yield list(answer) if isinstance(answer, tuple) else answer

    def _like(self, index: int) -> Any:
        """A label to imitate. One that names something shows more of the style than "none"."""
        rows = (index, *range(len(self.cases)))
        chosen = next((row for row in rows if self.cases[row].expected), None)
        if chosen is None:
            chosen = next((row for row in rows if self.cases[row].expected is not None), index)
        return self._records[chosen].get(self._name(self._records[chosen], "expected"))

    def _with(self, record: Record, fields: Record) -> Record:
        """The record as it will be read once `fields` are written."""
        if self._is_table:
            fields = {k: v if isinstance(v, str) else cell(v) for k, v in fields.items()}
        return record | fields

    @property
    def _has_blanks(self) -> bool:
        """Whether an empty label takes its meaning from the rest of its column."""
        return self._is_table and self._reader.definition.shape.blank is not None

    def _spelling(self, record: Record, case: Case) -> bool | None:
        """Whether a row spells out some flags or none, if it bears on what an empty cell means."""
        if not self._has_blanks or case.expected is None or record.get(LABELLED_BY) == PERSON:
            return None
        return bool(case.expected) if record[self._name(record, "expected")].strip() else None

    def _blanks_spelled_out(self, index: int, record: Record, case: Case) -> dict[int, Record]:
        """If this change would alter what empty cells mean, write down what they mean now."""
        column = self._name(record, "expected")
        if self._has_blanks and column in record and column not in self._names:
            # In a new column, an empty cell would count as a person's "none".
            return {
                row: {column: _UNLABELLED}
                for row, other in enumerate(self._records)
                if row != index and other.get(LABELLED_BY) == PERSON and column not in other
            }
        after = self._spelled.copy()
        after[self._spelling(self._records[index], self.cases[index])] -= 1
        after[self._spelling(record, case)] += 1
        if len({bool(counts[True] and not counts[False]) for counts in (self._spelled, after)}) < 2:
            return {}
        return {
            row: {column: _UNLABELLED if self.cases[row].expected is None else "none"}
            for row, other in enumerate(self._records)
            if row != index and not other[column].strip()
        }

    def _change(self, index: int, fields: Record, case: Case) -> None:
        case = replace(case, split=self.cases[index].split)
        changes = {index: fields}
        changes |= self._blanks_spelled_out(index, self._with(self._records[index], fields), case)
        head, widened = self._form.widened(self._head, self._rows, fields)
        rows = {} if widened is self._rows else dict(enumerate(widened))
        for row, changed in changes.items():
            rows[row] = self._form.with_fields(head, widened[row], changed)
        records = {row: self._with(self._records[row], changes[row]) for row in changes}
        old_rows = {row: self._rows[row] for row in rows}
        old_records = {row: self._records[row] for row in records}
        before = (self._head, old_rows, old_records, index, self.cases[index])
        self._commit(head, rows, records, index, case)
        self._history.append(before)

    def _commit(
        self, head: str, changed: dict[int, str], records: dict[int, Record], index: int, case: Case
    ) -> None:
        rows = self._rows.copy()
        for row, text in changed.items():
            rows[row] = text
        self._write("".join([self._mark, head, *rows]))
        self._head, self._rows = head, rows
        self._spelled.subtract(self._spelling(self._records[r], self.cases[r]) for r in records)
        for row, record in records.items():
            self._records[row] = record
        self.cases[index] = case
        self._spelled.update(self._spelling(self._records[r], self.cases[r]) for r in records)

    def _write(self, text: str) -> None:
        try:
            content = text.encode(self._encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"The encoding of {self.path} has no {text[error.start]!r}. Leave that character "
                "out, or save the file as UTF-8."
            ) from None
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path} is read-only. Make it writable, or review a copy.")
        with replacing(self.path) as file:
            file.buffer.write(content)
            file.flush()
            # The slow part comes first, so that only the renaming follows the check.
            os.fsync(file.fileno())
            self._refuse_if_changed()
        self._bytes = content

    def _refuse_if_changed(self) -> None:
        if self.is_stale:
            raise FileChanged(f"{self.path} has just been changed by something else. Try again.")
