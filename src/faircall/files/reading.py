"""Open users' files for reading: plain or gzipped, on disk or piped in, in any usual encoding."""

import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from faircall.core.errors import InputError

STDIN = Path("-")
_SAMPLE = 16 * 2**20
# What Excel and Notepad write, on Windows in each region and on older Macs.
_ENCODINGS = ["utf-16", "utf-32", "mac-roman", "cp874", "cp932", "cp949", "gb18030", "big5hkscs"]
_ENCODINGS += [f"cp{page}" for page in range(1250, 1258)]
# A few accents fit several code pages about equally: "déjà vu" scores best as Cyrillic.
_HEAD_START = 0.02


def is_piped(path: Path) -> bool:
    return path == STDIN or path.is_fifo()


def suffix_of(path: Path) -> str:
    """The extension in lower case, without any `.gz` after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@lru_cache(maxsize=16)
def _drained(path: Path, stdin: Any) -> bytes:
    """A pipe can be read only once, and cases are read several times."""
    if path != STDIN:
        return path.read_bytes()
    if stdin.isatty():
        raise InputError('"-" stands for stdin, but nothing is piped in. Pipe a file, or name it.')
    return cast(bytes, stdin.buffer.read())


@contextmanager
def open_bytes(path: Path, limit: int) -> Iterator[BinaryIO]:
    """Open a file of at most `limit` bytes. Any trouble in reading it becomes an InputError."""
    try:
        with io.BytesIO(_drained(path, sys.stdin)) if is_piped(path) else path.open("rb") as file:
            check_size(path, file.seek(0, io.SEEK_END), limit)
            file.seek(0)
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if packed else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged or unfinished gzip file. Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} is over the limit of {limit / 2**20:,.0f} MB for such a file. "
            "Split it, or use JSON Lines."
        )


def start_of(path: Path) -> bytes:
    """The first bytes of the content, which show its format."""
    with open_bytes(path, sys.maxsize) as file:
        return file.read(1024)


def encoding_of(path: Path) -> str:
    """The name of the codec that decodes the file. A guess is logged as a warning."""
    with open_bytes(path, sys.maxsize) as file:
        head = file.read(_SAMPLE) + file.readline(_SAMPLE)
    if head.isascii() or _is_utf8(head):
        return "utf-8"
    # Lines of plain ASCII say nothing about the encoding, and would outvote those that do.
    lines = [head] if b"\0" in head else head.splitlines(keepends=True)  # UTF-16 stays whole.
    return _guessed(path, b"".join(line for line in lines if not line.isascii()))


def _is_utf8(content: bytes) -> bool:
    """Also true with a few broken bytes: to refuse those is better than to garble the rest."""
    text = content.decode(errors="ignore")
    size = len(text.encode())
    broken, beyond_ascii = len(content) - size, size - len(text.encode("ascii", "ignore"))
    return beyond_ascii >= 5 * broken


@lru_cache(maxsize=16)
def _guessed(path: Path, sample: bytes) -> str:
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(guesses, key=lambda x: x["confidence"] + _HEAD_START * (x["encoding"] == "cp1252"))
    if (encoding := best["encoding"]) is None:
        raise _undecodable(path)
    if not encoding.startswith("utf"):
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", sample.decode(encoding, "replace"))
        logging.getLogger("faircall").warning(
            "%s is not UTF-8, and was read as %s, as in %r. If that is garbled, save it as UTF-8.",
            *(path, encoding, word and word[0]),
        )
    return encoding


def _undecodable(path: Path) -> InputError:
    return InputError(
        f'{path} is not text, or mixes encodings. Save it as UTF-8; Excel calls that "CSV UTF-8".'
    )


@contextmanager
def open_text(
    path: Path, limit: int, newline: str | None = None, errors: str = "strict"
) -> Iterator[TextIO]:
    """As `open_bytes`, decoded, and without any byte-order mark."""
    try:
        with open_bytes(path, limit) as file:
            encoding = encoding_of(path).replace("utf-8", "utf-8-sig")
            yield io.TextIOWrapper(file, encoding, errors, newline)
    except UnicodeDecodeError:
        raise _undecodable(path) from None
