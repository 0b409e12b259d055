"""Match terms as a reader sees them: in any letter case, Unicode form, spacing or emphasis."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex

# Normalising takes quadratic time in a run of combining marks, and no language needs 30.
_STACKED_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_UNSEEN = regex.compile(r"[\p{Default_Ignorable_Code_Point}~`]")
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u201b\u02bc\u00b4\u2032", "'"))
# What Unicode's word boundaries keep together. It leaves out the scripts written without spaces.
_LETTER = r"\p{Word_Break=ALetter}\p{Word_Break=Hebrew_Letter}\p{Word_Break=Numeric}"
_IS_LETTER, _IS_HANGUL = regex.compile(f"[{_LETTER}]"), regex.compile(r"\p{Hangul}")
_MARK = regex.compile(r"\p{M}")
# Spaces, hyphens and emphasis, the two ends of a Markdown link, and HTML.
_SEPARATOR = r"(?:[\s\p{Dash}_*\[]|\](?:\([^()\s]{0,2000}\))?|</?[a-z]{1,6}>|&nbsp;)++"
_BETWEEN_WORDS = regex.compile(r"\s+|(?<=\w)[\p{Dash}_](?=\w)")


def normalised(text: str) -> str:
    """Unicode's compatibility caseless form, with `*` for what a reader does not see."""
    if not text.isascii():
        text = _STACKED_MARKS.sub(r"\1", text).translate(_APOSTROPHES)
        # A dotted capital I folds to two characters.
        text = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
        text = unicodedata.normalize("NFKC", text)
    return _UNSEEN.sub("*", text.lower())


def terms_pattern(terms: Iterable[str]) -> str:
    """A regular expression for any of `terms`, as whole words, in normalised text."""
    by_edges: dict[tuple[str, str], list[str]] = defaultdict(list)
    for term in terms:
        text = normalised(term.strip())
        words = (r"\**".join(map(regex.escape, word)) for word in _BETWEEN_WORDS.split(text))
        bare = _MARK.sub("", text) or text
        first, last = _same_word(bare[0]), _same_word(bare[-1])
        edges = first and rf"(?<!{first}\p{{M}}*)", last and rf"(?!{last}|\p{{M}})"
        by_edges[edges].append(_SEPARATOR.join(words))
    return "|".join(
        f"{start}(?:{'|'.join(found)}){end}" for (start, end), found in by_edges.items()
    )


def _same_word(edge: str) -> str:
    """A pattern for the characters that would make `edge` part of a longer word, if any."""
    if not _IS_LETTER.match(edge):
        return ""
    # Korean writes its particles straight after a foreign name.
    return f"[{_LETTER}]" if _IS_HANGUL.match(edge) else rf"(?:(?!\p{{Hangul}})[{_LETTER}])"
