"""Turn chat logs into cases."""

from faircall.mine.mining import amine, mine
from faircall.mine.summary import Mined

__all__ = ["Mined", "amine", "mine"]
