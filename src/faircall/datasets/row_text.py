"""A case file's text, cut into rows that can be rewritten without touching the rest."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from faircall.core.case import column_key
from faircall.files.tables import Table, cell

Record = dict[str, Any]

_decode = json.JSONDecoder().raw_decode
_BETWEEN = re.compile(r"[\s,:]*")


def line_starts(text: str) -> list[int]:
    starts = [0]
    for line in io.StringIO(text, newline=""):
        starts.append(starts[-1] + len(line))
    return starts


class TableForm:
    """Edits CSV and TSV. `with_fields` sets cells, and `widened` first adds missing columns."""

    def __init__(self, table: Table) -> None:
        self._mark = table.delimiter
        self._space = " " * table.spaced
        quoted = " *" * table.spaced + '"[^"]*(?:""[^"]*)*"'
        self._cell = re.compile(rf"{quoted}|[^{re.escape(self._mark)}\r\n]*")
        self._header_line = table.header_line

    def _split(self, row: str) -> tuple[list[str], str]:
        """The cells as they are written, and what follows the last."""
        cells, at = [], 0
        while match := self._cell.match(row, at):
            cells.append(match[0])
            at = match.end() + 1
            if not row.startswith(self._mark, match.end()):
                break
        return cells, row[at - 1 :]

    def _header(self, head: str) -> list[str]:
        return self._split(head[line_starts(head)[self._header_line - 1] :])[0]

    def _written(self, value: Any, like: str) -> str:
        text = cell(value)
        if like.lstrip().startswith('"') or self._mark in text or re.search('[",;\t\r\n]', text):
            return '"' + text.replace('"', '""') + '"'
        return text

    def with_fields(self, head: str, row: str, fields: Record) -> str:
        keys = [column_key(_unquoted(name)) for name in self._header(head)]
        cells, rest = self._split(row)
        for name, value in fields.items():
            at = keys.index(column_key(name))
            cells += [""] * (at + 1 - len(cells))
            cells[at] = self._space * bool(at) + self._written(value, cells[at])
        return self._mark.join(cells) + rest

    def widened(self, head: str, rows: list[str], names: Iterable[str]) -> tuple[str, list[str]]:
        header = self._header(head)
        known = [_unquoted(name) for name in header]
        added = [name for name in names if column_key(name) not in map(column_key, known)]
        if not added:
            return head, rows
        more = "".join(self._mark + self._space + self._written(name, header[-1]) for name in added)

        def wider(text: str) -> str:
            done = []
            while text:
                cells, rest = self._split(text)
                # A header may stand again further down, where files were joined.
                is_header = len(cells) == len(known) and list(map(_unquoted, cells)) == known
                padding = self._mark * (len(known) + len(added) - len(cells))
                is_whole = len(cells) >= len(known) and cells not in ([""], ["```"])
                ending = 2 if rest.startswith("\r\n") else 1
                done += [self._mark.join(cells), more if is_header else padding * is_whole]
                done.append(rest[:ending])
                text = rest[ending:]
            return "".join(done)

        at = line_starts(head)[self._header_line - 1]
        return head[:at] + wider(head[at:]), [wider(row) for row in rows]


def _unquoted(text: str) -> str:
    text = text.lstrip(" ")
    return text[1:-1].replace('""', '"') if text.startswith('"') else text


class JsonForm:
    """Edits JSON and JSON Lines, by the same methods as TableForm."""

    def __init__(self, *, ascii_only: bool) -> None:
        self._ascii_only = ascii_only

    def with_fields(self, head: str, row: str, fields: Record) -> str:
        for name, value in fields.items():
            opening = row.index("{")
            spans = list(_spans(row, opening))
            members = list(zip(spans[::2], spans[1::2], strict=True))
            places = {json.loads(row[slice(*key)]): span for key, span in members}
            key, last = members[-1]
            colon = row[key[1] : last[0]]
            usual = "," + " " * (colon != ":")
            text = json.dumps(value, ensure_ascii=self._ascii_only, separators=(usual, colon))
            if name not in places:
                indent = row[opening + 1 : spans[0][0]]
                comma = row[spans[-3][1] : key[0]] if len(members) > 1 else "," + indent
                named = json.dumps(name, ensure_ascii=self._ascii_only)
                text = (usual if comma == "," else comma) + named + colon + text
            start, end = places.get(name, (last[1], last[1]))
            row = row[:start] + text + row[end:]
        return row

    def widened(self, head: str, rows: list[str], names: Iterable[str]) -> tuple[str, list[str]]:
        return head, rows


def _spans(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """Where each item of a valid JSON list is, or each key and each value of an object."""
    at = opening + 1
    while (gap := _BETWEEN.match(text, at)) and text[gap.end()] not in "]}":
        at = _decode(text, gap.end())[1]
        yield gap.end(), at


def json_starts(text: str) -> list[int]:
    """Where each case starts, in a list, under the key "cases", or alone."""
    opening = len(text) - len(text.lstrip())
    if text[opening] == "{":
        spans = list(_spans(text, opening))
        pairs = zip(spans[::2], spans[1::2], strict=True)
        members: Mapping[str, int] = {json.loads(text[a:b]): value[0] for (a, b), value in pairs}
        if "cases" not in members:
            return [opening]
        opening = members["cases"]
    return [start for start, _ in _spans(text, opening)]
