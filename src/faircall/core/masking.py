"""Hide email addresses, phone numbers and card numbers. In doubt, a long number is hidden."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Case, column_key, content_hash
from faircall.core.messages import Message, ToolCall

_EMAIL = re.compile(r"(?<![\w.%+'-])[\w.%+'-]++(?:@|%40|\uff20)[\w-]++(?:\.[\w-]++)++")
_DASHES = r"\-\u2010-\u2015"
_NUMBER = re.compile(
    r"(?P<date>(?<!\d)(?:(?:19|20)\d\d([-/.])[01]?\d\2[0-3]?\d"
    r"|[0-3]?\d([-/.])[0-3]?\d\3(?:19|20)\d\d)(?![-/.]?\d))"
    rf"|\+?\(?\d(?:(?:[^\S\n]|[()./{_DASHES}]){{0,3}}+\d)*+"
)
_SEVEN_DIGITS = re.compile(r"\d(?:\D{0,3}+\d){6}")
_YEARS = re.compile(r"(?:(?:19|20)\d\d(?:\D+|$))+")
_DECIMAL = re.compile(r"\d{1,3}\.\d{1,6}")
_LOCAL_PHONE = re.compile(rf"\d{{3,4}}[\s.{_DASHES}]\d{{4}}|\d\d(?:[\s.]\d\d){{3}}|[+(].*")
_IDENTIFIER = re.compile(r"(?:^|[_.])(?:u?u?ids?|at|time|timestamp|created)$")


def masked(value: Any) -> Any:
    """A text, or any JSON-like value, with [email], [phone] and [card] in their places."""
    if isinstance(value, str):
        return _masked_text(value)
    if isinstance(value, dict):
        return {masked(key): masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked(item) for item in value]
    if isinstance(value, int) and (hidden := masked(str(value))) != str(value):
        return hidden
    return value


# A chat's messages come again in the context of each later turn.
@lru_cache(maxsize=128)
def _masked_text(text: str) -> str:
    # Most texts hold neither, which these checks find many times sooner than the patterns do.
    if "@" in text or "%40" in text or "\uff20" in text:
        text = _EMAIL.sub("[email]", text)
    return _NUMBER.sub(_number, text) if _SEVEN_DIGITS.search(text) else text


def personal_details(text: str) -> set[str]:
    """The parts of `text` that masking hides."""
    numbers = (match[0] for match in _NUMBER.finditer(text) if _number(match) != match[0])
    return {*_EMAIL.findall(text), *numbers}


def masked_case(case: Case) -> Case:
    """`case` with its inputs and earlier turns masked. Its id and its metadata are left alone."""
    context = tuple(
        Message(
            turn.role,
            masked(turn.content),
            tuple(ToolCall(call.name, masked(call.arguments)) for call in turn.tool_calls),
        )
        for turn in case.context
    )
    return replace(case, inputs=masked(case.inputs), context=context)


def masked_field(name: str, value: Any) -> Any:
    """A field of a log. Long numbers are left in one that is named as an id or a time."""
    if not _is_identifier(name):
        return masked(value)
    # Where an address or a phone number is the id, a hash still tells people apart.
    is_contact = any("@" in each or each[0] in "+(" for each in personal_details(str(value)))
    return content_hash(value) if is_contact else value


@lru_cache(maxsize=1024)
def _is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(column_key(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))))


def _number(match: re.Match[str]) -> str:
    text = match[0]
    digits = sum(map(str.isdigit, text))
    if match["date"] or digits < 7 or _DECIMAL.fullmatch(text):
        return text
    if digits < 13 and _YEARS.fullmatch(text):
        return text
    if digits >= 13 and not text.startswith(("+", "0", "(")):
        return "[card]"
    return "[phone]" if digits >= 9 or _LOCAL_PHONE.fullmatch(text) else text
