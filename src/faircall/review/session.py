"""A review session: the file, the queue and the changes made so far."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.datasets.cases import CaseFiles, load_cases
from faircall.datasets.editing import FileChanged
from faircall.datasets.editors import CaseEditors
from faircall.review.queue import GROUPS, ranked
from faircall.review.verdicts import Verdicts
from faircall.review.views import case_view, preview, version

_NEARBY = 7


class Session:
    """The queue keeps its order while labels change. Safe to call from several threads."""

    def __init__(
        self,
        definition: Definition,
        cases: Path | Sequence[Path] | None = None,
        columns: Mapping[str, str] | None = None,
        run: str | None = None,
    ) -> None:
        self.definition = definition
        self._source = (cases, columns)
        self._lock = threading.RLock()
        self._editor = self._open()
        self.paths = self._editor.paths
        self._names = listing([path.name for path in self.paths], "and")
        self.verdicts = Verdicts(definition, self.paths, run)
        self._at_first = list(self._editor.cases)
        self._group: dict[str, str] = {}
        # The id of each label given, and None for each note, in the order of the changes.
        self._changes: list[str | None] = []
        self._build_queue()

    def _open(self) -> CaseEditors:
        files = load_cases(self.definition, *self._source)
        assert isinstance(files, CaseFiles)
        editor = CaseEditors(files)
        if not editor.cases:
            raise InputError(f"{editor.paths[0]} has no cases. Add some, or see `faircall mine`.")
        return editor

    def _build_queue(self) -> None:
        cases = self._editor.cases
        fresh = ranked(self.definition, cases, self.verdicts)
        groups = {name: group for name, group in self._group.items() if name in fresh}
        self._group = groups | {name: g for name, g in fresh.items() if name not in groups}
        order = {group: place for place, group in enumerate(GROUPS)}
        self.queue = sorted(self._group, key=lambda name: order[self._group[name]])
        self._place = {name: place for place, name in enumerate(self.queue)}
        self._row = {case.id: row for row, case in enumerate(cases)}
        self._sizes = Counter(self._group.values())
        self._rows_by_text: dict[str, list[int]] = {}
        for row, case in enumerate(cases):
            self._rows_by_text.setdefault(case.fingerprint, []).append(row)

    def _reload_if_stale(self) -> None:
        if self._editor.is_stale:
            self._editor = self._open()
            self._build_queue()

    def _case(self, name: str) -> Case:
        return self._editor.cases[self._row[name]]

    @property
    def saved(self) -> int:
        return len(self._changes)

    def about(self) -> dict[str, Any]:
        definition, run = self.definition, self.verdicts.header
        with self._lock:
            last = next((name for name in reversed(self._changes) if name in self._place), None)
            resume = 0 if last is None else self._place[last] + 1
        return {
            "name": definition.name,
            "numeric": bool(definition.shape.points),
            "nothing": definition.shape.nothing,
            "instructions": definition.instructions,
            "file": self._names,
            "resume": resume,
            "run": run and {"id": run.id, "model": run.model},
        }

    def view(self, at: int, near: str | None = None) -> dict[str, Any]:
        """The case `at` places after the one named `near`, or after the start of the queue."""
        with self._lock:
            self._reload_if_stale()
            at = max(0, min(at + self._place.get(near or "", 0), len(self.queue)))
            done = {name for name in self._changes if name in self._group}
            done_in = Counter(self._group[name] for name in done if name is not None)
            groups, start = [], 0
            for key, title in GROUPS.items():
                if size := self._sizes[key]:
                    counts = {"start": start, "count": size, "done": done_in[key]}
                    groups.append({"key": key, "title": title, **counts})
                    start += size
            first = max(0, min(at - 2, len(self.queue) - _NEARBY))
            nearby = [
                {"at": place, "text": preview(self._case(name)), "done": name in done}
                for place, name in enumerate(self.queue[first : first + _NEARBY], first)
            ]
            return {
                "at": at,
                "total": len(self.queue),
                "done": len(done),
                "can_undo": bool(self._editor.undoable),
                "groups": groups,
                "nearby": nearby,
                "case": self._case_view(self.queue[at]) if at < len(self.queue) else None,
            }

    def _case_view(self, name: str) -> dict[str, Any]:
        case = self._case(name)
        alike = [self._editor.cases[row] for row in self._rows_by_text[case.fingerprint]]
        view = case_view(self.definition, case, self.verdicts.of(case), alike)
        return view | {"group": self._group[name]}

    def label(self, name: str, seen: str, expected: Any, also_ok: Sequence[Any] = ()) -> None:
        """Label the case whose version was `seen`. Answers are written as in a case file."""

        def change(row: int) -> None:
            tools = self._editor.cases[row].tools
            try:
                first, *rest = (self.definition.shape.read(a, tools) for a in (expected, *also_ok))
            except InputError as error:
                raise InputError(f"The label {error}") from None
            self._editor.label(row, first, tuple(rest))

        self._edit(name, seen, change, name)

    def note(self, name: str, seen: str, text: str) -> None:
        self._edit(name, seen, lambda row: self._editor.note(row, text), None)

    def _edit(self, name: str, seen: str, change: Callable[[int], None], done: str | None) -> None:
        with self._lock:
            self._reload_if_stale()
            if name not in self._row or version(self._case(name)) != seen:
                raise FileChanged(
                    f"This case was changed in {self._names} meanwhile. Look at it again."
                )
            before = self._editor.undoable
            change(self._row[name])
            self._changes += [done] * (self._editor.undoable - before)

    def undo(self) -> str:
        """Take back the last change, and give its case's id."""
        with self._lock:
            self._reload_if_stale()
            if self._changes and not self._editor.undoable:
                raise FileChanged(
                    f"{self._names} was changed by something else, so earlier changes can no "
                    "longer be undone. Go back to the case and label it again."
                )
            row = self._editor.undo()
            self._changes.pop()
            return self._editor.cases[row].id

    def figures(self) -> dict[str, Any]:
        """The figures now, and as they were when this session began."""
        with self._lock:
            cases = list(self._editor.cases)
        first = self._first_figures
        now = first if cases == self._at_first else self.verdicts.figures(cases)
        return {"first": first, "now": now}

    @cached_property
    def _first_figures(self) -> dict[str, Any]:
        return self.verdicts.figures(self._at_first)
