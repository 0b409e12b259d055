"""A definition converted from another tool's prompt file, not yet validated."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    name: str
    document: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    """What will differ from the other tool."""
