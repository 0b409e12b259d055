"""What a guard says of a text."""

from collections.abc import Iterable, Sequence
from typing import Literal, NoReturn

from msgspec import Struct

from faircall.core.case import Labels
from faircall.core.errors import FaircallError
from faircall.core.messages import Usage
from faircall.core.verdict import Failure, Verdict


class Check(Struct, frozen=True, kw_only=True):
    """Act on `allowed`. A guard that fails open allows a text whose status is "error"."""

    allowed: bool
    status: Literal["pass", "fail", "error"]
    triggered: Labels = ()
    """The blocking labels that were raised. A scale goes by its definition's name."""
    message: str | None = None
    """What to show in place of a text that is not allowed."""
    reason: str | None = None
    error: Failure | None = None
    latency: float = 0.0
    """Seconds that the caller waited, retries included."""
    usage: Usage = Usage()
    verdicts: dict[str, Verdict] = {}
    """By definition, where a model gave one."""

    def __bool__(self) -> NoReturn:
        raise TypeError("A Check is neither true nor false. Look at its .allowed.")


class Blocked(FaircallError):
    """A guard did not allow a text. As a string it is the message to show; `check` says why."""

    def __init__(self, check: Check) -> None:
        super().__init__(check)
        self.check = check

    def __str__(self) -> str:
        return self.check.message or ""


def require_allowed(check: Check) -> None:
    if not check.allowed:
        raise Blocked(check)


def combined(checks: Sequence[Check]) -> Check:
    """One result for checks that ran at once. The first of the gravest speaks for all."""
    if len(checks) < 2:
        return checks[0] if checks else Check(allowed=True, status="pass")
    ranked = sorted(checks, key=lambda c: (c.allowed, c.status != "fail", c.status == "pass"))
    return Check(
        allowed=ranked[0].allowed,
        status=ranked[0].status,
        triggered=tuple(dict.fromkeys(name for check in checks for name in check.triggered)),
        message=ranked[0].message,
        reason=ranked[0].reason,
        error=next((check.error for check in ranked if check.error), None),
        latency=max(check.latency for check in checks),
        usage=_total(check.usage for check in checks),
        verdicts={name: v for check in reversed(ranked) for name, v in check.verdicts.items()},
    )


def _total(usages: Iterable[Usage]) -> Usage:
    parts = list(usages)
    sent = [part.input_tokens for part in parts if part.input_tokens is not None]
    received = [part.output_tokens for part in parts if part.output_tokens is not None]
    costs = [part.cost for part in parts if part.cost is not None]
    return Usage(
        input_tokens=sum(sent) if sent else None,
        output_tokens=sum(received) if received else None,
        cached_tokens=sum(part.cached_tokens for part in parts),
        cache_write_tokens=sum(part.cache_write_tokens for part in parts),
        cost=sum(costs) if len(costs) == len(parts) else None,
    )
