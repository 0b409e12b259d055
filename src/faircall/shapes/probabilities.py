"""Read the probability of each label from the log-probabilities of a reply's tokens."""

import math
import re
from bisect import bisect_right
from itertools import accumulate

from faircall.core.messages import Token

_MOST_UNCLEAR = 0.1
_LEAST_MASS = 0.5
_OPENING = ' \n\t":'


def distributions(
    tokens: list[Token] | None, spellings: dict[str, dict[str, str]]
) -> dict[str, dict[str, float]]:
    """For each JSON key, the probability of each label at its value; empty if any is unknown."""
    if not tokens:
        return {}
    text = "".join(token.token for token in tokens)
    ends = list(accumulate(len(token.token) for token in tokens))
    found = {}
    for key, spelled in spellings.items():
        values = [m.end() for m in re.finditer(rf'(?<!\\)"{re.escape(key)}"\s*:\s*"?', text)]
        if not values or (index := bisect_right(ends, values[-1])) == len(tokens):
            return {}
        # A minus sign can be part of the token that holds the colon, so the choice starts there.
        while index and not tokens[index - 1].token.strip(_OPENING):
            index -= 1
        if not (distribution := _distribution(tokens[index:], spelled)):
            return {}
        found[key] = distribution
    return found


def _distribution(tokens: list[Token], spelled: dict[str, str]) -> dict[str, float] | None:
    """Follow the value's tokens until one label is left. The probability of each alternative
    token goes to the label that it would have begun."""
    mass = dict.fromkeys(spelled, 0.0)
    unclear, path, taken = 0.0, 1.0, ""
    for token in tokens:
        opening = not (taken + token.token).strip(_OPENING)
        others, diverted = token.top_logprobs or [], 0.0
        if not opening and (token.logprob is None or not others):
            return None
        # Where numbers come digit by digit, a "1" may be the start of "10".
        whole_numbers = any(re.search(r"\d\d", other.token) for other in others)
        for other in others:
            if other.token == token.token or other.logprob is None:
                continue
            weight = path * math.exp(min(other.logprob, 0))
            labels = _candidates(taken + other.token, spelled, prefer_whole=whole_numbers)
            diverted += weight * bool(labels)
            if len(labels) == 1:
                mass[labels[0]] += weight
            elif labels:
                unclear += weight
        taken += token.token
        if opening:
            path = max(path - diverted, 0.0)
            continue
        path *= math.exp(min(token.logprob or 0, 0))
        labels = _candidates(taken, spelled, prefer_whole=False)
        if len(labels) <= 1:
            break
    if len(labels) != 1:
        return None
    mass[labels[0]] += path
    total = sum(mass.values())
    # Ollama and llama.cpp report a token's probability from before the grammar forced a label.
    # Where the model wanted to say something else, what is left to the labels is only noise.
    if total < _LEAST_MASS:
        return None
    # "-" opens every negative score: if much falls on such a token, the spread is unknown.
    if unclear > _MOST_UNCLEAR * total:
        return None
    return {label: weight / total for label, weight in mass.items()}


def _candidates(text: str, spelled: dict[str, str], *, prefer_whole: bool) -> list[str]:
    opened = text.lstrip(_OPENING).casefold()
    value = opened.rstrip(' \n\t",}')
    if not value:
        return []
    whole = [label for label, word in spelled.items() if word.casefold() == value]
    if whole and (prefer_whole or value != opened):
        return whole
    return [label for label, word in spelled.items() if word.casefold().startswith(opened)]
