"""A definition on its way from another tool's file to ours."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Draft:
    name: str
    document: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    """What will differ from the other tool."""


@dataclass
class Imported:
    files: list[Path]
    notes: list[str]
