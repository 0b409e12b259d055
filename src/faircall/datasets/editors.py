"""Edit the cases of several files as one list."""

from msgspec.structs import replace

from faircall.core.case import Answer, Case
from faircall.core.errors import InputError
from faircall.datasets.cases import CaseFiles, joined
from faircall.datasets.editing import CaseEditor


class CaseEditors:
    """As CaseEditor. Each change goes to the file that its case came from."""

    def __init__(self, files: CaseFiles) -> None:
        self._editors = [CaseEditor(file) for file in files.files]
        self.paths = [editor.path for editor in self._editors]
        self.cases: list[Case] = list(joined([editor.cases for editor in self._editors]))
        self._rows = [(editor, row) for editor in self._editors for row in range(len(editor.cases))]
        self._changed: list[int] = []

    @property
    def is_stale(self) -> bool:
        return any(editor.is_stale for editor in self._editors)

    @property
    def undoable(self) -> int:
        return len(self._changed)

    def label(self, index: int, expected: Answer, also_ok: tuple[Answer, ...] = ()) -> None:
        editor, row = self._rows[index]
        editor.label(row, expected, also_ok)
        self._changed.append(self._refreshed(index))

    def note(self, index: int, text: str) -> None:
        editor, row = self._rows[index]
        before = editor.undoable
        editor.note(row, text)
        if editor.undoable > before:
            self._changed.append(self._refreshed(index))

    def undo(self) -> int:
        if not self._changed:
            raise InputError("There is nothing to undo.")
        self._rows[self._changed[-1]][0].undo()
        return self._refreshed(self._changed.pop())

    def _refreshed(self, index: int) -> int:
        (editor, row), old = self._rows[index], self.cases[index]
        self.cases[index] = replace(editor.cases[row], id=old.id, split=old.split)
        return index
