"""Read booleans, numbers and labels in the spellings that people use."""

import re
import unicodedata
from collections.abc import Collection

# A spreadsheet saves TRUE and FALSE in its own language.
_TRUE = "true yes y t 1 1.0 1,0 wahr vrai verdadero vero verdadeiro waar"
_FALSE = "false no n f 0 0.0 0,0 falsch faux falso onwaar"
_TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "--.")


def folded(value: object) -> str:
    """A keyword without its letter case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def truth(value: object) -> bool | None:
    """True or False for any usual spelling of them, else None."""
    return _TRUTH.get(folded(value))


def number(value: object) -> float | None:
    """A finite number, written with a decimal point or comma; else None."""
    text = str(value).strip().translate(_SIGNS)
    if not _NUMBER.fullmatch(text):
        return None
    found = float(text.replace(",", "."))
    return found if abs(found) < float("inf") else None


def find_label(value: object, labels: Collection[str]) -> str | None:
    """The label that `value` spells, whatever its letter case."""
    text = str(value).strip()
    if text in labels:
        return text
    matches = [label for label in labels if folded(label) == folded(text)]
    return matches[0] if len(matches) == 1 else None
