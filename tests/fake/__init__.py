"""A strict fake of the model providers, served on the loopback interface."""

from .answer import Answer
from .provider import Provider
from .seen import Seen

__all__ = ["Answer", "Provider", "Seen"]
