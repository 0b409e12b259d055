"""Read the reply to an asked request. Anything short of a clear verdict is an error."""

import json
import re
from typing import Any

from faircall.core.answers import find_label, number, numbered_rules, truth
from faircall.core.case import Answer
from faircall.core.definition import Definition
from faircall.core.errors import DecisionError, InputError, excerpt
from faircall.core.messages import Reply
from faircall.core.verdict import Verdict
from faircall.shapes.asking import Question
from faircall.shapes.probabilities import distributions, with_probabilities

_BOOLEANS = {"true": "true", "false": "false"}


def read(question: Question, reply: Reply) -> Verdict:
    definition = question.definition
    text = without_thinking(reply.text)
    try:
        if definition.reply.format == "json":
            return _from_json(question, _json_object(text), reply)
        return verdict_of(_from_text(definition, text))
    except (ValueError, RecursionError) as error:
        problem = str(error) if isinstance(error, InputError) else "is not the JSON asked for"
        message = f"The reply {problem.rstrip('.')}: {excerpt(text) or '(empty)'}"
        raise DecisionError("unreadable", message, reply.text) from None


def verdict_of(answer: Answer) -> Verdict:
    if isinstance(answer, tuple):
        return Verdict(labels=answer)
    return Verdict(labels=(str(round(answer)),), score=round(answer))


def without_thinking(text: str) -> str:
    text = text.strip()
    if text.startswith(("{", "```")):
        return text  # A `</think>` in here is quoted, not the model's own.
    before, closed, after = text.partition("</think>")
    return after.strip() if closed else "" if before.startswith("<think>") else text


def _from_text(definition: Definition, text: str) -> Answer:
    if definition.reply.format == "token":
        token = find_label(text, definition.reply.tokens)
        answer = None if token is None else definition.reply.tokens[token]
    else:
        answer = numbered_rules(definition, text)
    if answer is None:
        raise InputError("is in none of the forms that the prompt allows")
    return answer  # type: ignore[no-any-return]


def _json_object(text: str) -> dict[str, Any]:
    """The whole reply, or its one fenced block. JSON amid prose may be quoted from the input."""
    if not text.startswith("{") and text.count("```") >= 2:
        block = text[text.index("```") + 3 : text.rindex("```")]
        text = re.sub(r"^json", "", block, flags=re.IGNORECASE)
    found = _decoder.decode(text)
    if not isinstance(found, dict):
        raise ValueError
    return found


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and any(found[key] != value for key, value in pairs):
        raise InputError("gives two values for one key")
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_without_conflicts, strict=False)


def _from_json(question: Question, found: dict[str, Any], reply: Reply) -> Verdict:
    definition = question.definition
    score = None
    if definition.shape == "flags":
        labels = tuple(sorted(name for name in question.flags if _boolean(found, name)))
        seen = distributions(reply.tokens, dict.fromkeys(question.flags, _BOOLEANS))
        probabilities = {name: each["true"] for name, each in seen.items()}
    else:
        labels = (_label(question, _value(found, question.key)),)
        score = int(labels[0]) if definition.shape == "scale" else None
        seen = distributions(reply.tokens, {question.key: question.spelled})
        probabilities = seen.get(question.key, {})
    reason = found.get(definition.reply.reason_key)
    verdict = Verdict(
        labels=labels,
        score=score,
        # A lone surrogate escape is valid to the JSON parser, but cannot be stored.
        reason=reason.encode(errors="replace").decode() if isinstance(reason, str) else None,
        extras={name: _boolean(found, name) for name in definition.extras},
    )
    return with_probabilities(definition, verdict, probabilities) if probabilities else verdict


def _value(found: dict[str, Any], key: str) -> Any:
    if found.get(key) is None:
        raise InputError(f'has no "{key}"')
    return found[key]


def _boolean(found: dict[str, Any], key: str) -> bool:
    if (value := truth(_value(found, key))) is None:
        raise InputError(f'gives neither true nor false for "{key}"')
    return value


def _label(question: Question, value: Any) -> str:
    definition = question.definition
    meanings = {spelling: label for label, spelling in question.spelled.items()}
    if spelling := find_label(value, meanings):
        return meanings[spelling]
    if definition.shape == "choice":
        raise InputError("gives a label that is not among the choices")
    point, points = number(value), definition.points
    if point is None or point != int(point) or int(point) not in points:
        raise InputError(f"gives a score that is not on the scale of {points[0]} to {points[-1]}")
    return str(int(point))
