"""Makes each `require` line of the definitions that a project configures into a pytest test.

pytest loads this in every project, so the rest of faircall is imported only where it is used.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from faircall.evaluation.run import Run
    from faircall.pipeline.decision import Decision

_DEFINITIONS = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("faircall_definitions", "Definition files to test; globs work.", type="args")
    parser.addini("faircall_model", "Test the definitions on this model, in place of their own.")
    parser.addini("faircall_split", "Test the definitions on train, dev or test cases only.")


def pytest_configure(config: pytest.Config) -> None:
    if not (patterns := config.getini("faircall_definitions")):
        return
    config.addinivalue_line("markers", "faircall: a `require` line of a faircall definition")
    folder = config.inipath.parent if config.inipath else config.rootpath
    found = sorted({path for pattern in patterns for path in _matching(folder, pattern)})
    config.stash[_DEFINITIONS] = found
    # A plain `pytest` runs them wherever they are, also outside `testpaths`.
    here = config.invocation_params.dir
    if config.args_source != pytest.Config.ArgsSource.ARGS and here == config.rootpath:
        searched = [here / argument for argument in config.args]
        config.args += [str(path) for path in found if not any(map(path.is_relative_to, searched))]


def _matching(folder: Path, pattern: str) -> list[Path]:
    from glob import glob

    paths = [folder / name for name in glob(pattern, root_dir=folder, recursive=True)]
    if not (files := [Path(os.path.normpath(path)) for path in paths if path.is_file()]):
        raise pytest.UsageError(
            f'faircall_definitions: no file in {folder} matches "{pattern}". Correct or remove it.'
        )
    return files


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path in parent.config.stash.get(_DEFINITIONS, ()):
        return DefinitionFile.from_parent(parent, path=file_path)
    return None


class DefinitionFile(pytest.File):
    """A definition. Its tests share one run, made when the first of them needs it."""

    decision: "Decision"

    def collect(self) -> Iterator[pytest.Item]:
        from faircall.core.errors import FaircallError
        from faircall.pipeline.decision import load
        from faircall.report.words import inert

        try:
            self.decision = load(self.path)
            if model := self.config.getini("faircall_model"):
                self.decision = self.decision.replace(model=model)
        except FaircallError as error:
            raise self.CollectError(inert(str(error))) from None
        if not self.decision.require:
            pytest.skip(f"{self.path.name} has no `require` lines.", allow_module_level=True)
        for metric in self.decision.require:
            yield RequirementTest.from_parent(self, name=metric)

    @cached_property
    def outcome(self) -> "Run | str":
        """The run, or why there is none."""
        from faircall.core.errors import FaircallError
        from faircall.evaluation.evaluate import evaluate
        from faircall.store.store import Store, default_folder

        try:
            store = Store(self.config.rootpath / default_folder())
            self.config.add_cleanup(store.database.close)
            split = self.config.getini("faircall_split") or None
            return evaluate(self.decision, split=split, store=store)
        except FaircallError as error:
            return str(error)


class RequirementTest(pytest.Item):
    parent: DefinitionFile

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker("faircall")

    def runtest(self) -> None:
        from faircall.report.shortfall import shortfall
        from faircall.report.words import inert

        if isinstance(run := self.parent.outcome, str):
            pytest.fail(inert(run), pytrace=False)
        gate = next(gate for gate in run.gates if gate.metric == self.name)
        self.user_properties += [("value", gate.value), ("run", run.id)]
        if not gate.met:
            pytest.fail(shortfall(run, gate), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        decision = self.parent.decision
        return self.path, 0, f"{decision.name}: {self.name} {decision.require[self.name]}"
