"""Classify a provider's errors, and say which of them to retry.

An error's body may echo the user's text or the model's reply. So its codes decide first, then its
status, and only then the server's own words: the message without anything that it quotes.
"""

import json
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from faircall.core.errors import DecisionError, excerpt

# Gateways pass these on from any vendor. A provider adds its own in `Provider.error_codes`.
_CODES = {
    "rate_limit": "in_flight_budget_exhausted|openrouter_in_flight_budget",
    "billing": r"insufficient_quota|credit_balance_exhausted|\w*spend_limit_(exceeded|reached)"
    r"|openrouter_(key_limit|credits|\w+_budget)",
    "auth": "invalid_api_key|API_KEY_INVALID",
    "unknown_model": "model_not_found|model_decommissioned|invalid_model",
    # OpenRouter marks a blocked input only by what its metadata holds.
    "refusal": "content_filter|content_policy_violation|invalid_prompt"
    r"|metadata\.(flagged_input|reasons|patterns)",
    "too_long": "context_length_exceeded|exceed_context_size_error|request_too_large",
    "unreadable": "json_validate_failed|tool_use_failed|output_parse_failed",
}
# For 4xx errors that have no code of their own. Those that stop a run must open the message.
_WORDS = {
    "billing": "^(your )?credit balance is too low|^(key|budget) limit exceeded"
    "|^you have reached your specified (workspace )?api usage limits",
    "auth": "^(api key not valid|incorrect api key)",
    "unknown_model": r"^\S+ is not a valid model",
    "refusal": r"^request blocked|\b(was|been) flagged",
    "too_long": r"context[ _](length|size|window|limit)|input token count|too many (input )?tokens"
    r"|\b(prompt|input|request|messages?|string)( is| was| are)? too (long|large)"
    r"|maximum (prompt|model|input) length|range of input length|model token limit"
    r"|inputs\W* tokens \+|reduce the length",
}
_STATUSES = {401: "auth", 402: "billing", 403: "auth", 404: "unknown_model", 413: "too_long"}
_CODE_KEYS = ("code", "type", "error_code", "error_type", "reason", "limit_source")
_NESTED_KEYS = ("error", "message", "detail", "details", "metadata", "innererror", "inner_error")
_ECHO = re.compile(
    r"""(?<!\w)(["'`])[^\s"'`]*+\s.*?(\1(?!\w)|$)  # Quoted text, but not a quoted name.
      | \{.*
      | (?<!invalid\s)\b(output|generat\w+|reply|response|input|content|text|got)\s*[:=].*""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# Gateways print the error that they got into their own message.
_PRINTED_ERROR = re.compile(
    r"""\{\s*(?:"type":\s*"error",\s*)?["']error["']:\s*\{[^{}]*?["']message["']:\s*(["'])(.*?)"""
    r"(?<!\\)\1\s*[,}]"
)
_PRINTED_PLACE = re.compile(r"'loc': \('body', '(\w+)'")


class Complaint(NamedTuple):
    """What an error's body says, in whichever vendor's format."""

    codes: frozenset[str] = frozenset()
    parameter: str = ""
    """The part of the request that it blames."""
    words: str = ""
    """Its message in lower case, without any text that it echoes."""


class ProviderError(DecisionError):
    """One failed attempt. `wait` is how long the provider asked us to wait."""

    status: int = 0
    complaint: Complaint = Complaint()
    retry: bool = False
    wait: float | None = None
    lost: bool = False
    """Whether the request may have been served, and so billed, although no reply came."""


def transient(kind: str, message: str, *, lost: bool = False) -> ProviderError:
    error = ProviderError(kind, message)
    error.retry, error.lost = True, lost
    return error


def overflowed(message: str) -> ProviderError:
    """For a reply that was written, and may be billed, although it did not fit the context."""
    error = ProviderError("too_long", message)
    error.lost = True
    return error


def classify(status: int, body: str, headers: Mapping[str, str]) -> ProviderError:
    message, complaint = _read(body)
    kind = _kind(status, complaint)
    error = ProviderError(kind, f"HTTP {status}: {excerpt(message or body, 300)}", body[:4000])
    error.status, error.complaint, error.wait = status, complaint, _retry_after(headers)
    told = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    error.retry = kind in ("rate_limit", "server") if told is None else told
    return error


def error_in_body(error: Any) -> ProviderError:
    """Some gateways send their errors with status 200."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else 500
    return classify(status, json.dumps({"error": error}), {})


def error_body(message: str) -> bytes:
    return json.dumps({"error": {"message": message}}).encode()


def _kind(status: int, complaint: Complaint) -> str:
    for kind, pattern in _CODES.items():
        if any(re.fullmatch(pattern, code) for code in complaint.codes):
            return kind
    if status == 429:
        # No wait makes a request fit that is larger than the whole limit.
        return "too_long" if complaint.words.startswith("request too large") else "rate_limit"
    if status in (408, 409) or status >= 500:
        return "server"
    if status in (400, 403, 422):
        for kind, pattern in _WORDS.items():
            if re.search(pattern, complaint.words):
                return kind
    return _STATUSES.get(status, "rejected")


def _read(body: str) -> tuple[str, Complaint]:
    """The innermost message, which a gateway has wrapped in its own, and the complaint."""
    codes: set[str] = set()
    message = parameter = ""
    parts = [_parsed(body)]
    for part in parts:
        if isinstance(part, list):
            parts += part
        elif isinstance(part, str):
            message = part or message
        elif isinstance(part, dict):
            codes.update(code for key in _CODE_KEYS if isinstance(code := part.get(key), str))
            if isinstance(metadata := part.get("metadata"), dict):
                codes.update(f"metadata.{key}" for key in metadata)
            if isinstance(place := part.get("param") or part.get("loc"), str | list):
                steps = [place] if isinstance(place, str) else map(str, place)
                parameter = parameter or ".".join(steps).removeprefix("body.")
            parts += [part[key] for key in (*_NESTED_KEYS, "msg") if key in part]
            if isinstance(raw := part.get("raw"), str):
                parts.append(_parsed(raw))
    if message.isidentifier():  # Some gateways give a code in place of a message.
        codes.add(message)
    words = message[:2000]
    if not parameter and (printed := _PRINTED_PLACE.search(words)):
        parameter = printed[1]
    if printed := _PRINTED_ERROR.search(words):
        # With the gateway's words in front, it cannot pass for the opening of a message.
        words = f"{words[: printed.start()]} {printed[2]}"
    return message, Complaint(frozenset(codes), parameter, _ECHO.sub("", words).lower())


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(r"\d+(\.\d+)?", after := headers.get("retry-after", "")):
        return float(after)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
