"""Classify a provider's errors, and say which of them to retry."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from faircall.core.errors import DecisionError, excerpt

# Gateways pass these on from any vendor. A provider adds its own in `Provider.error_codes`.
_BILLING = re.compile(
    "insufficient_quota|credit_balance_exhausted|credit balance is too low"
    "|spend_limit_(exceeded|reached)"
)
_TOO_LONG = re.compile(
    "context[ _](length|size|window)|too (long|large|many tokens)|maximum context", re.I
)


class ProviderError(DecisionError):
    """One failed attempt. `wait` is how long the provider asked us to wait."""

    status: int = 0
    retry: bool = False
    wait: float | None = None
    lost: bool = False
    """Whether the request may have been served, and so billed, although no reply came."""


def transient(kind: str, message: str, *, lost: bool = False) -> ProviderError:
    error = ProviderError(kind, message)
    error.retry, error.lost = True, lost
    return error


def classify(status: int, body: str, headers: Mapping[str, str]) -> ProviderError:
    if status == 402 or _BILLING.search(body):
        kind = "billing"
    elif status in (400, 403) and "content_filter" in body:
        kind = "refusal"
    elif status == 404 or "model_not_found" in body:
        kind = "unknown_model"
    elif status == 401 or (status == 403 and "flagged" not in body):
        kind = "auth"
    elif status == 429 and "Request too large" not in body:  # No wait makes that one fit.
        kind = "rate_limit"
    elif status in (408, 409) or status >= 500:
        kind = "server"
    else:
        kind = "too_long" if status == 413 or _TOO_LONG.search(body) else "rejected"
    error = ProviderError(kind, f"HTTP {status}: {excerpt(_message(body), 300)}", body[:4000])
    error.status = status
    told = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    error.retry = kind in ("rate_limit", "server") if told is None else told
    error.wait = _retry_after(headers)
    return error


def error_in_body(error: Any) -> ProviderError:
    """Some gateways send their errors with status 200."""
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and code >= 400 else 500
    return classify(status, json.dumps({"error": error}), {})


def error_body(message: str) -> bytes:
    return json.dumps({"error": {"message": message}}).encode()


def _message(body: str) -> str:
    try:
        error = json.loads(body)["error"]
        return str(error if isinstance(error, str) else error["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return body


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
