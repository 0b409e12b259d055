"""Find the mix of examples at which a model gives each label about as often as it should.

A model's answers follow the mix steeply: a few examples too many of one kind can turn "always"
into "never". So the mix is searched for, on a handful of train cases, and not guessed.
"""

from collections import Counter
from collections.abc import Sequence

from faircall.core.case import Answer, Case
from faircall.core.verdict import Trial
from faircall.optimize.evaluator import CandidateEvaluator
from faircall.optimize.examples import ExamplePicker, fitting
from faircall.optimize.goal import Goal
from faircall.optimize.halving import Candidate
from faircall.optimize.splits import evenly_mixed, kind_of
from faircall.pipeline.decision import Decision

PROBE_CASES = 20
MOST_PROBES = 4
_BEYOND_NOISE = 3


async def balanced(
    parent: Decision,
    shown: list[Case],
    picker: ExamplePicker,
    train: Sequence[Case],
    evaluator: CandidateEvaluator,
    goal: Goal,
    *,
    probes: int,
    seed: str,
) -> list[Candidate]:
    """The sets tried, best first. The first is `shown`, and each next one corrects it."""
    if not probes:
        return [Candidate(*await picker.applied(parent, shown), "examples")]
    taken = {case.cluster for case in shown}
    rest = evenly_mixed([case for case in train if case.cluster not in taken], seed)
    # A quarter stays spare, to correct the set with.
    cases = rest[: min(PROBE_CASES, len(rest) - len(rest) // 4)]
    taken |= {case.cluster for case in cases}
    tried = []
    for _ in range(probes):
        candidate = Candidate(*await picker.applied(parent, shown), "examples")
        trials = await evaluator.trials(candidate.decision, cases)
        tried.append((goal.rank(parent, trials), candidate))
        surplus = _surplus(parent, trials, list(dict.fromkeys(map(kind_of, shown))))
        over, under = max(surplus, key=surplus.__getitem__), min(surplus, key=surplus.__getitem__)
        if min(surplus[over], -surplus[under]) < _BEYOND_NOISE:
            break
        # The last examples weigh most, so one is added there; after going too far, it is swapped
        # for another of its kind. Either way the start of the prompt stays cached.
        overshot = len(tried) > 1 and kind_of(shown[-1]) == over
        spare = [
            case for case in picker.pool(over if overshot else under) if case.cluster not in taken
        ]
        if not spare:
            break
        shown = fitting([*(shown[:-1] if overshot else shown), spare[0]])
        taken.add(spare[0].cluster)
    return [candidate for _, candidate in sorted(tried, key=lambda pair: pair[0], reverse=True)]


def _surplus(decision: Decision, trials: list[Trial], kinds: list[Answer]) -> dict[Answer, int]:
    """How many more times each kind of answer was given than it was wanted."""
    surplus = Counter[Answer]()
    for trial in trials:
        if trial.verdict is not None:
            for kind in kinds:
                surplus[kind] += decision.shape.agree(kind, trial.verdict.answer)
                surplus[kind] -= decision.shape.agree(kind, kind_of(trial.case))
    return {kind: surplus[kind] for kind in kinds}
