"""Turn other tools' prompt files into definitions."""

from faircall.importers.convert import import_prompts
from faircall.importers.draft import Imported

__all__ = ["Imported", "import_prompts"]
