"""Open users' text files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import charset_normalizer

from faircall.core.errors import InputError

_SAMPLE = 16 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE)
    # A sample must end between characters, in any of the encodings.
    sample = sample if len(sample) < _SAMPLE else sample[: (sample.rfind(b"\n") + 1) // 2 * 2]
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    # Not the likeliest: valid UTF-8 is UTF-8, however odd its text looks.
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text, such as CSV.")
    return "utf_8_sig" if match.encoding == "utf_8" and match.bom else match.encoding


@contextmanager
def open_text(path: Path, limit: int, newline: str | None = None) -> Iterator[TextIO]:
    """Open a file of at most `limit` bytes. Any trouble in reading it becomes an InputError."""
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"{path} has {size / 2**20:,.0f} MB, over the limit of {limit / 2**20:,.0f} MB "
                "for such a file. Split it, or use JSON Lines."
            )
        with path.open(encoding=encoding_of(path), newline=newline) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} mixes text encodings. Save it as UTF-8.") from None
