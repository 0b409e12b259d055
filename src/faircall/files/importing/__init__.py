"""Turn other tools' prompt files into definitions."""

from faircall.files.importing.convert import import_prompts
from faircall.files.importing.draft import Imported

__all__ = ["Imported", "import_prompts"]
