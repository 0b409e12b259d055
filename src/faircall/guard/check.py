"""What a guard says of a text."""

from collections.abc import Sequence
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
    """The sum of every call that the check made."""
    verdicts: dict[str, Verdict] = {}
    """By the name of each definition. A name that occurs again gets "-2", "-3" and so on."""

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
    """One result for checks that ran at once. Its status and message are those of the worst."""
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
        usage=Usage.total([check.usage for check in checks]),
        verdicts={name: v for check in reversed(ranked) for name, v in check.verdicts.items()},
    )
