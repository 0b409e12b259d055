"""The run that a new run must not be reliably worse than."""

from pathlib import Path

from faircall.core.errors import InputError
from faircall.evaluation.comparison import Comparison, check_comparable, compare
from faircall.evaluation.evaluate import load_run
from faircall.evaluation.job import Job
from faircall.evaluation.results import read_results
from faircall.evaluation.run import Run
from faircall.metrics.gates import needs_label
from faircall.store.store import Store


def load_baseline(reference: str, job: Job, store: Store, metric: str | None) -> Run:
    """A stored run or a results file. Raises InputError if `job` could never fall below it."""
    if Path(reference).suffix:
        run = read_results(Path(reference), job.decision, job.cases())
    else:
        run = load_run(reference, store)
    check_comparable(run.decision, job.decision, metric)
    needs_labels = metric is not None and needs_label(job.decision, metric)
    decided = {(t.case.id, t.case.fingerprint) for t in run.trials if t.verdict is not None}
    shared = [c.expected for c in job.cases() if (c.id, c.fingerprint) in decided]
    if not shared:
        raise InputError(f"The baseline {reference} has no verdict for any of these cases.")
    unlabelled = all(label is None for label in shared)
    if unlabelled and (run.totals.labelled or needs_labels):
        raise InputError(
            f"No case of the baseline {reference} has a label, so no run could fall below it. "
            "Label some, or map their column with `--column expected=NAME`."
        )
    return run


def compare_with(
    bases: list[Run], runs: list[Run], metric: str | None, store: Store
) -> list[Comparison]:
    """Compare each run with its baseline. The result is stored, so that a report shows it too."""
    found = [compare(base, run, metric=metric) for base, run in zip(bases, runs, strict=True)]
    for comparison in found:
        comparison.after.header.attachments["comparison"] = comparison.as_dict()
        store.save_header(comparison.after.header)
    return found
