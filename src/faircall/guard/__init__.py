"""Guards: a policy over a decision's labels, which fails closed."""

from faircall.guard.check import Blocked, Check
from faircall.guard.guard import Guard
from faircall.guard.wrapping import guarded

__all__ = ["Blocked", "Check", "Guard", "guarded"]
