"""Successive halving: compare candidates on dev, spending few calls on the weak ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from faircall.core.case import Case
from faircall.core.verdict import Trial
from faircall.evaluation.totals import outcome_of
from faircall.metrics.paired import sign_test
from faircall.optimize.evaluator import CandidateEvaluator
from faircall.optimize.goal import Goal
from faircall.pipeline.decision import Decision

_FIRST_STAGE = 16
# Levels of the sign test. A challenger goes on weak evidence, since a later round can bring its
# like again; the champion only on strong evidence.
_WEAK, _STRONG = 0.3, 0.05


@dataclass(eq=False)
class Candidate:
    decision: Decision
    change: str
    family: str
    """Candidates of one family were made in the same way."""
    trials: list[Trial] = field(default_factory=list)
    """On the dev cases that it has met."""


def stage_sizes(cases: int) -> list[int]:
    first = max(_FIRST_STAGE, cases // 6)
    return sorted({min(cases, size) for size in (first, 2 * first, cases)})


def survivors(entrants: int, stage: int) -> int:
    """The most challengers that go on after a stage."""
    return min(entrants, 3 if stage == 0 else 2)


def halving_cost(entrants: int, cases: int) -> int:
    """The most calls that the challengers can take."""
    cost, met, left = 0, 0, entrants
    for stage, size in enumerate(stage_sizes(cases)):
        cost += left * (size - met)
        met, left = size, survivors(entrants, stage)
    return cost


async def successive_halving(
    champion: Candidate,
    challengers: list[Candidate],
    dev: Sequence[Case],
    evaluator: CandidateEvaluator,
    goal: Goal,
    on_drop: Callable[[Candidate, str], None],
) -> list[Candidate]:
    """Those that reached the end, best first. The champion wins ties."""
    remaining = [champion, *challengers]
    for stage, size in enumerate(stage_sizes(len(dev))):
        for candidate in remaining:
            candidate.trials = await evaluator.trials(candidate.decision, dev[:size])
        # An error is no score, good or bad; but a prompt that causes them is no candidate.
        allowed = _errors(remaining[0]) + size // 20
        for candidate in [c for c in remaining if _errors(c) > allowed]:
            remaining.remove(candidate)
            on_drop(candidate, f"dropped: {_errors(candidate)} cases got no verdict")
        ranked = _ranked(remaining, goal)
        if size == len(dev):
            return ranked
        close = [c for c in ranked if c is not champion and not _behind(c, ranked[0], _WEAK)]
        going_on = (close if stage else _varied(close))[: survivors(len(challengers), stage)]
        # In the order of entry, so that the earlier one wins a tie.
        going_on.sort(key=challengers.index)
        if champion in remaining and not _behind(champion, ranked[0], _STRONG):
            going_on.insert(0, champion)
        for candidate in ranked:
            if candidate not in going_on:
                on_drop(candidate, "dropped")
        remaining = going_on
        if remaining == [champion]:
            break
    return remaining


def _varied(ranked: list[Candidate]) -> list[Candidate]:
    """The best of each family first: a few cases are too few to rule out a whole approach."""
    leaders = list({c.family: c for c in reversed(ranked)}.values())
    return sorted(ranked, key=lambda candidate: candidate not in leaders)


def _errors(candidate: Candidate) -> int:
    return sum(trial.error is not None for trial in candidate.trials)


def _ranked(candidates: list[Candidate], goal: Goal) -> list[Candidate]:
    """By the goal, on the cases where every one of them has a verdict."""
    failed = {t.case.id for c in candidates for t in c.trials if t.error}
    return sorted(
        candidates,
        key=lambda c: goal.rank(c.decision, [t for t in c.trials if t.case.id not in failed]),
        reverse=True,
    )


def _behind(one: Candidate, leader: Candidate, level: float) -> bool:
    gaps = np.array(
        [
            (outcome_of(leader.decision, theirs) == "right")
            - (outcome_of(one.decision, ours) == "right")
            for ours, theirs in zip(one.trials, leader.trials, strict=True)
            if not ours.error and not theirs.error
        ],
        dtype=np.float64,
    )
    return bool(gaps.sum() > 0) and sign_test(gaps) <= level
