"""Read how much of a rate limit is left from a reply's headers."""

import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_HEADERS = [
    (f"{prefix}remaining{suffix}", f"{prefix}limit{suffix}", f"{prefix}reset{suffix}", unit)
    for prefix, suffix, unit in (
        *(("x-ratelimit-", f"-{unit}", unit) for unit in ("requests", "tokens", "project-tokens")),
        *(
            (f"anthropic-ratelimit-{unit}-", "", unit)
            for unit in ("requests", "tokens", "input-tokens", "output-tokens")
        ),
    )
]


class Quota(NamedTuple):
    """One limit, counted in requests like the one just made."""

    remaining: float
    limit: float
    reset: float


def scarce_quota(headers: Mapping[str, str], sent: int, received: int, below: int) -> Quota | None:
    """The tightest limit with room for fewer than `below` more requests, if there is one."""
    found = []
    for remaining, limit, reset, unit in _HEADERS:
        if remaining not in headers:
            continue
        size = {"requests": 1, "input-tokens": sent, "output-tokens": received}
        each = max(1, size.get(unit, sent + received))
        try:
            if 0 <= (left := int(headers[remaining]) / each) < below and int(headers[limit]) > 0:
                found.append(Quota(left, int(headers[limit]) / each, _seconds(headers[reset])))
        except (KeyError, ValueError, OverflowError):
            continue  # The headers are only advice; a 429 still paces us.
    return min(found, default=None)


def _seconds(reset: str) -> float:
    if "T" in reset:
        return max(0.0, datetime.fromisoformat(reset).timestamp() - time.time())
    parts = re.findall(r"([\d.]+)(ms|s|m|h|$)", reset)
    return sum(float(amount) * _UNITS.get(unit, 1) for amount, unit in parts)
