"""Hide email addresses, phone numbers and card numbers. In doubt, a long number is hidden."""

import re
from typing import Any

_EMAIL = re.compile(r"(?<![\w.%+'-])[\w.%+'-]++(?:@|%40|\uff20)[\w-]++(?:\.[\w-]++)++")
_DASHES = r"\-\u2010-\u2015"
_NUMBER = re.compile(
    r"(?P<date>(?<!\d)(?:(?:19|20)\d\d([-/.])[01]?\d\2[0-3]?\d"
    r"|[0-3]?\d([-/.])[0-3]?\d\3(?:19|20)\d\d)(?![-/.]?\d))"
    rf"|\+?\(?\d(?:(?:[^\S\n]|[()./{_DASHES}]){{0,3}}+\d)*+"
)
_YEARS = re.compile(r"(?:(?:19|20)\d\d(?:\D+|$))+")
_DECIMAL = re.compile(r"\d{1,3}\.\d{1,6}")
_LOCAL_PHONE = re.compile(rf"\d{{3,4}}[\s.{_DASHES}]\d{{4}}|\d\d(?:[\s.]\d\d){{3}}|[+(].*")


def masked(value: Any) -> Any:
    """A text, or any JSON-like value, with [email], [phone] and [card] in their places."""
    if isinstance(value, str):
        return _NUMBER.sub(_number, _EMAIL.sub("[email]", value))
    if isinstance(value, dict):
        return {masked(key): masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked(item) for item in value]
    if isinstance(value, int) and (hidden := masked(str(value))) != str(value):
        return hidden
    return value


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
