"""The leakage check: reject a rewrite that would only fit the cases that it was shown."""

import re
from collections import Counter
from collections.abc import Sequence

from faircall.core.case import Case
from faircall.core.masking import masked_case, personal_details
from faircall.shapes.prompt import transcript

_RUN = 5
_WORD = re.compile(r"[^\W_]+(?:['’.@-][^\W_]+)*")  # noqa: RUF001
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n]\s*)[\s\"'(*-]*([^\W_]+)")


def objection(rewrite: str, original: str, known: str, cases: Sequence[Case]) -> str | None:
    """Why `rewrite` cannot replace `original`, if so. `known` is the user's whole prompt."""
    if not rewrite.strip():
        return "it is empty"
    if len(rewrite) > len(original) + max(600, len(original) // 2):
        return "it bloats the prompt"
    if len(rewrite) < len(original) / 2:
        return "it drops most of the prompt"
    if set(re.findall(r"\{\w+\}", original)) - set(re.findall(r"\{\w+\}", rewrite)):
        return "it loses a placeholder"
    if personal_details(rewrite) - personal_details(f"{known}\n{original}"):
        return "it adds an email address, or a phone or card number"
    # As the writer saw them.
    texts = [f"{transcript(case.context)}\n{case.text}".strip() for case in map(masked_case, cases)]
    if copied := _copied_run(rewrite, known, texts) or _copied_name(rewrite, known, texts):
        return f'it copies "{copied}" from a case'
    return None


def _words(text: str) -> list[str]:
    return [re.sub("['’]s$", "", word) for word in _WORD.findall(text)]  # noqa: RUF001


def _runs(text: str, length: int) -> set[tuple[str, ...]]:
    words = _words(text.casefold())
    return {tuple(words[n : n + length]) for n in range(len(words) - length + 1)}


def _copied_run(rewrite: str, known: str, texts: list[str]) -> str | None:
    """Five words in a row from a case, or the whole of a shorter one."""
    fresh = {length: _runs(rewrite, length) - _runs(known, length) for length in range(3, _RUN + 1)}
    for text in texts:
        length = min(_RUN, len(_words(text)))
        if shared := length in fresh and fresh[length] & _runs(text, length):
            return " ".join(min(shared))
        # Scripts without spaces have no words to count.
        if len(text) >= 8 and not text.isascii() and text in rewrite and text not in known:
            return text
    return None


def _names(text: str) -> set[str]:
    """Words that look like a name or a code: capitalised inside a sentence, or with digits."""
    openers = Counter(_SENTENCE_START.findall(text))
    return {
        word.casefold()
        for word, count in Counter(_words(text)).items()
        if len(word) > 2
        and ((word[0].isupper() and count > openers[word]) or re.search(r"[\d@]", word))
    }


def _copied_name(rewrite: str, known: str, texts: list[str]) -> str | None:
    cases_with = Counter(word for text in texts for word in set(_words(text.casefold())))
    names = _names(rewrite).union(*map(_names, texts))
    fresh = set(_words(rewrite.casefold())) - set(_words(known.casefold()))
    rare = max(2, len(texts) // 50)
    return min((word for word in fresh & names if 0 < cases_with[word] <= rare), default=None)
