"""What a cascade saved, and what that cost in accuracy."""

from typing import Any

from faircall.core.case import Case
from faircall.core.verdict import LEARNED
from faircall.evaluation.run import Run
from faircall.report.words import duration, money


def cascade_figures(run: Run) -> dict[str, Any] | None:
    """None unless the run is a cascade's. Shares are Metrics, and an error counts as passed on.

    `loss` is the share of labelled cases that the classifier decided wrongly. `wrongly_blocked` is
    of the cases to allow and `wrongly_allowed` of those to block, over both stages' verdicts.
    Savings price each local case as the mean case passed on; they are None if there was none.
    """
    if not run.totals.stages:
        return None
    from faircall.backends.classifier.cascade import is_loss
    from faircall.evaluation.totals import Spread
    from faircall.metrics.quality import share

    decision = run.decision
    local, lost = [], []
    mistaken: dict[bool, list[tuple[Case, bool]]] = {False: [], True: []}
    quick, slow, cost = Spread(), Spread(), Spread()
    for trial in run.trials:
        case, verdict = trial.case, trial.verdict
        here = verdict is not None and verdict.decided_by == LEARNED
        local.append((case, here))
        if verdict is None:
            continue
        (quick if here else slow).add(verdict.latency)
        cost.add(None if here else verdict.usage.cost)
        if (wanted := decision.shape.wanted(case, verdict.answer)) is not None:
            lost.append((case, here and is_loss(decision, case, verdict)))
            if decision.shape.blocking:
                tp, fp, _, fn = decision.shape.tally(wanted, verdict.answer, None)
                mistaken[tp or fn].append((case, fp or fn))
    seconds = dollars = None
    if slow.mean is not None:
        # A case that was passed on spent time in the classifier too, which the model alone saves.
        alone = (slow.mean - (quick.mean or 0.0)) * (quick.count + slow.count)
        seconds = alone - quick.total - slow.total
    if cost.mean is not None and cost.count == slow.count:
        dollars = cost.mean * quick.count
    return {
        "local_count": quick.count,
        "local_share": share(local),
        "loss": share(lost),
        "seconds_saved": seconds,
        "cost_saved": dollars,
        "wrongly_blocked": share(mistaken[False]),
        "wrongly_allowed": share(mistaken[True]),
    }


def cascade_lines(run: Run) -> list[str]:
    """The figures in words; empty unless the run is a cascade's."""
    if (figures := cascade_figures(run)) is None:
        return []
    words = (
        ("called", "not called") if run.decision.shape.prompt.observed else ("blocked", "allowed")
    )
    titles = {
        "local_share": "Decided locally",
        "loss": "Decided locally and wrongly",
        "wrongly_blocked": f"Wrongly {words[0]}",
        "wrongly_allowed": f"Wrongly {words[1]}",
    }
    lines = [
        f"{title}: {found.value:.1%} ({found.low:.1%} to {found.high:.1%}) of {found.n:,}"
        for name, title in titles.items()
        if (found := figures[name]).value is not None
    ]
    if (seconds := figures["seconds_saved"]) is not None:
        saved = f"Saved about {duration(max(seconds, 0))} of waiting"
        dollars = figures["cost_saved"]
        lines.append(saved if dollars is None else f"{saved} and {money(dollars)}")
    return lines
