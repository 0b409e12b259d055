"""Objects from JSON and JSON Lines files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from faircall.core.errors import InputError
from faircall.files.reading import check_size, open_text, suffix_of
from faircall.files.tables import LARGEST_FILE, LONGEST_FIELD

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
LARGEST_JSON = 256 * 2**20
LONGEST_LINE = 4 * LONGEST_FIELD


def starts_as_json(start: bytes) -> bool:
    """Whether content begins with an object or a list of them, in any encoding."""
    return bool(re.match(rb"[\s\xef\xbb\xbf\xfe\xff]*(\{|\[\s*[\[{\]])", start.replace(b"\0", b"")))


def is_json_lines(path: Path) -> bool:
    """By content, since people save either form under either extension."""
    with open_text(path, LARGEST_FILE) as file:
        lines = iter(lambda: file.readline(LONGEST_LINE), "")
        first = next((line.strip() for line in lines if line.strip()), "")
    if not first.startswith("{") or first == "{":
        return not first.startswith(("[", "{"))
    try:
        return not isinstance(msgspec.json.decode(first).get("cases"), list)
    except (ValueError, RecursionError):
        return suffix_of(path) != ".json"


def json_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record with its place, such as "line 3" or "case 3"."""
    if is_json_lines(path):
        with open_text(path, LARGEST_FILE) as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
                if len(line) == LONGEST_LINE:
                    raise InputError(
                        f"{path}, line {number} is over the limit of {LONGEST_LINE:,} characters."
                    )
                if line.strip() and not line.startswith("```"):
                    yield f"line {number}", parse_json(line, path, number)
        return
    with open_text(path, LARGEST_JSON) as file:
        text = file.read(LARGEST_JSON + 1)
    check_size(path, len(text), LARGEST_JSON)  # A gzipped file shows its size only now.
    document = parse_json(text, path, 1)
    records = document.get("cases", [document]) if isinstance(document, dict) else document
    if not isinstance(records, list):
        raise InputError(f"{path}: expected a list of cases, each an object.")
    for number, record in enumerate(records, 1):
        yield f"case {number}", record


def _missing(constant: str) -> None:
    if constant != "NaN":
        raise ValueError(constant)


def parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise InputError(f"{path}, line {first_line}: the JSON is nested too deeply.") from None
    except ValueError as error:
        line, cause = first_line, str(error)
    try:
        # Slower, but it knows the line, and the NaN that Python writes for a missing value.
        found = json.loads(text.rstrip(), parse_constant=_missing)
        return msgspec.json.decode(json.dumps(found))
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, f"{error.msg}, column {error.colno}"
    except (ValueError, RecursionError):
        pass
    raise InputError(f"{path}, line {line}: not valid JSON ({cause}). Correct it there.")
