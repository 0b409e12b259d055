"""A stored run's verdicts on the cases under review, scored against their present labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.core.verdict import Trial
from faircall.evaluation.evaluate import decision_of, load_run
from faircall.evaluation.run import Run
from faircall.evaluation.totals import Totals
from faircall.report.words import figure, interval, title
from faircall.store.store import RunHeader, Store, default_folder


class Verdicts:
    """The trials of the run that `reference` names, else of the definition's latest, if any."""

    def __init__(self, definition: Definition, files: list[Path], reference: str | None) -> None:
        self._definition = definition
        self.header: RunHeader | None = None
        # By what the model saw, so that a case whose text was edited since has no verdict.
        self._trials: dict[str, dict[str, list[Trial]]] = {}
        if reference is None and not default_folder().exists():
            return
        with Store() as store:
            if run := _find_run(store, definition, files, reference):
                self.header = run.header
                for trial in run.trials:
                    by_id = self._trials.setdefault(trial.case.fingerprint, {})
                    by_id.setdefault(trial.case.id, []).append(trial)

    @property
    def origin(self) -> str:
        if self.header is None:
            return "There is no run yet. After `faircall eval`, likely mistakes come first."
        return f"The verdicts are from run {self.header.id}, on {self.header.model}."

    def of(self, case: Case) -> list[Trial]:
        by_id = self._trials.get(case.fingerprint, {})
        return by_id.get(case.id) or next(iter(by_id.values()), [])

    def figures(self, cases: Sequence[Case]) -> dict[str, Any]:
        """The run's headline figures, had the cases been labelled as they are now."""
        totals = Totals(self._definition)
        for case in cases:
            for trial in self._trials.get(case.fingerprint, {}).get(case.id, ()):
                totals.add(Trial(case, trial.verdict, trial.error, trial.repeat))
        scored = totals.outcomes["right"] + totals.outcomes["wrong"]
        metrics = totals.quality.metrics if scored else {}
        shown = [
            {
                "title": title(self._definition, name),
                "value": figure(metrics[name].value),
                "interval": interval(metrics[name]),
            }
            for name in self._definition.shape.headline
            if name in metrics
        ]
        return {"metrics": shown, "scored": scored, "errors": totals.outcomes["error"]}


def _find_run(
    store: Store, definition: Definition, files: list[Path], wanted: str | None
) -> Run | None:
    if wanted is not None:
        run = load_run(wanted, store)
        if not _fits(run.decision, definition):
            raise InputError(
                f"Run {run.id} is of {run.header.name}, with other labels than {definition.name} "
                "has. Name another run, or leave out `--run`."
            )
        return run
    # A run of a starter also counts for a fresh copy of it.
    path, document = definition.path, definition.document
    own = [h for h in store.headers() if _same_file(h.path, path) or h.document == document]
    here = {file.resolve() for file in files}
    own.sort(
        key=lambda h: (
            {f.resolve() for f in h.case_files} != here,
            not h.finished or bool(h.stopped),
        )
    )
    latest = next((header for header in own if _fits(decision_of(header), definition)), None)
    return load_run(latest.id, store) if latest else None


def _same_file(name: str | None, path: Path | None) -> bool:
    return name is not None and path is not None and Path(name).resolve() == path.resolve()


def _fits(then: Definition, now: Definition) -> bool:
    return then.shape.key == now.shape.key and then.labels.keys() <= now.labels.keys()
