"""The errors that faircall raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# After one of these, every other case would fail the same way.
FATAL_KINDS = frozenset({"auth", "billing", "unknown_model", "unreachable", "budget"})
# Whoever writes a text can provoke these, and the same text would meet them again.
TEXT_KINDS = frozenset({"too_long", "refusal"})

HALF_A_PAIR = "the text holds half of a surrogate pair, such as \\ud83d. Remove or complete it."


class FaircallError(Exception):
    """The base of every error that faircall raises on purpose."""


class InputError(FaircallError, ValueError):
    """A file, an argument or the set-up is wrong. The message gives place, cause and remedy."""


class StoreError(FaircallError):
    """The store cannot be read or written."""


class DecisionError(FaircallError):
    """The model gave no verdict. `kind` says why, and `reply` keeps what it did send."""

    def __init__(self, kind: str, message: str, reply: str | None = None) -> None:
        super().__init__(kind, message, reply)
        self.kind = kind
        self.message = message
        self.reply = reply

    def __str__(self) -> str:
        return self.message

    @property
    def fatal(self) -> bool:
        return self.kind in FATAL_KINDS


class CausedByText(DecisionError):
    """An error that anyone can bring about by choosing the text. A guard never allows it."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def listing(words: Iterable[object], last: str = "or") -> str:
    """Join words as a sentence does: "a, b or c"."""
    *most, final = [str(word) for word in words] or ["nothing"]
    return f"{', '.join(most)} {last} {final}" if most else final


def excerpt(text: str, limit: int = 80) -> str:
    """The start of `text`, on one line."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def nearest(word: str, known: Iterable[object], *, or_list: bool = True) -> str:
    """A sentence that suggests what `word` was meant to be, or else lists what there is."""
    from difflib import get_close_matches

    names = {text.casefold(): text for each in known if (text := excerpt(str(each), 60))}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f'Did you mean "{names[close[0]]}"?'
    if not or_list:
        return ""
    shown = [f'"{name}"' for name in names.values()]
    return f"Found {listing([*shown[:12], *['more'] * (len(shown) > 12)], 'and')}."


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f'{feature} needs the "{extra}" extra. In a checkout of faircall, run: '
        f'pip install ".[{extra}]"'
    )


def check_options(function: str, given: Iterable[str], known: type) -> None:
    """Refuse a misspelt keyword, which `**options` would let through. `known` is a TypedDict."""
    if unknown := set(given) - known.__annotations__.keys():
        raise TypeError(f"{function}() has no option {min(unknown)!r}")
