"""Rounds of proposing candidates on train and comparing them on dev. Test is never seen here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from msgspec import Struct

from faircall.core.case import Case
from faircall.core.errors import DecisionError
from faircall.core.verdict import Trial
from faircall.optimize.calibration import fitted_thresholds, is_tunable
from faircall.optimize.evaluator import CandidateEvaluator
from faircall.optimize.examples import MOST_PROBES, PROBE_CASES, ExamplePicker
from faircall.optimize.goal import Goal
from faircall.optimize.halving import Candidate, halving_cost, successive_halving
from faircall.optimize.leakage import objection
from faircall.optimize.rewriting import Part, parts_to_reword
from faircall.optimize.splits import evenly_mixed
from faircall.pipeline.decision import Decision
from faircall.pipeline.pipeline import chat_backend
from faircall.pipeline.prompts import prompt_text

_PATIENCE = 2
_MOST_CHALLENGERS = 7
_MOST_DEV, _FEWEST_DEV = 400, 40
_MISTAKE_SAMPLE = 24
# The original prompt is usually beaten, so its thresholds are tuned on at most this many cases.
_FIRST_FIT = 80


class Step(Struct, frozen=True):
    """What became of one candidate. `value` is its goal metric on the `cases` of dev it met."""

    calls: int
    change: str
    cases: int
    value: float | None
    best: float | None
    fate: str


@dataclass
class Search:
    start: Decision
    train: Sequence[Case]
    dev: Sequence[Case]
    goal: Goal
    evaluator: CandidateEvaluator
    writer: Decision
    """The definition whose model rewrites the prompt."""
    allowance: int
    """How many verdicts and texts the search may ask for."""
    meanings: bool
    seed: int
    on_step: Callable[[Step], None]

    def __post_init__(self) -> None:
        # On a small allowance, a sample of dev leaves something for the search itself.
        size = min(_MOST_DEV, max(min(_FEWEST_DEV, self.allowance // 3), self.allowance // 4))
        self.dev = evenly_mixed(self.dev, f"{self.seed}")[:size]
        self.best = Candidate(self.start, "the start", "start")
        """With its thresholds fitted. It is always safe to stop and use this."""
        self._champion = self.best
        self._runner_up: Candidate | None = None
        self._picker = ExamplePicker(self.start, self.train, self.evaluator, self.writer)
        self._tried = {self.start.hash}
        self._on_train: list[Trial] = []
        self.steps: list[Step] = []

    @property
    def left(self) -> int:
        return max(0, self.allowance - self.evaluator.used)

    async def run(self) -> None:
        await self._run_on_train("0", _FIRST_FIT if chat_backend(self.start) else len(self.dev))
        if not any(trial.verdict is not None for trial in self._on_train):
            error = self._on_train[0].error
            assert error is not None
            raise DecisionError(error.kind, f"The definition gives no verdicts. {error.message}")
        await self._calibrate()
        number = idle = 0
        while chat_backend(self.start):
            number += 1
            seed = f"{self.seed}-{number}"
            if not (challengers := await self._propose(seed)):
                return
            champion, dev = self._champion, evenly_mixed(self.dev, seed)
            winner, *others = await successive_halving(
                champion, challengers, dev, self.evaluator, self.goal, self._log_step
            )
            for other in others:
                self._log_step(other, "beaten")
            rivals = [c for c in challengers if c.family != winner.family and c.trials]
            self._runner_up = max(rivals, key=self._standing, default=None)
            idle = idle + 1 if winner is champion else 0
            if winner is not champion:
                self._champion = winner
                await self._keep_if_best(winner)
            can_halve = idle < _PATIENCE and self._affords_halving
            if not can_halve and (winner is champion or not self._has_probabilities):
                return
            await self._run_on_train(seed, len(self.dev))
            if winner is not champion:
                await self._calibrate()

    def _standing(self, candidate: Candidate) -> tuple[float, ...]:
        return len(candidate.trials), *self.goal.rank(candidate.decision, candidate.trials)

    @property
    def _affords_halving(self) -> bool:
        return self.left >= halving_cost(1, len(self.dev))

    @property
    def _has_probabilities(self) -> bool:
        return any(is_tunable(self.start, trial) for trial in self._on_train)

    async def _run_on_train(self, seed: str, to_fit: int) -> None:
        """Run the champion on a fresh part of train, to find mistakes and to fit thresholds on."""
        decision = self._champion.decision
        shown = {case.cluster for case in decision.examples}
        cases = evenly_mixed([case for case in self.train if case.cluster not in shown], seed)
        size = min(max(_MISTAKE_SAMPLE, len(self.dev) // 4), self.allowance // 4, self.left)
        self._on_train = await self.evaluator.trials(decision, cases[:size])
        if self._has_probabilities:
            # Calls that are too few for another round have no better use.
            is_last = bool(self._champion.trials) and not self._affords_halving
            wanted = max(min(to_fit, len(self.dev)) - size, 0)
            size += min(wanted, self.left if is_last else self.left // 3)
            self._on_train = await self.evaluator.trials(decision, cases[:size])

    async def _calibrate(self) -> None:
        decision = self._champion.decision
        thresholds = fitted_thresholds(decision, self._on_train, self.goal)
        if thresholds and (self._champion.trials or self.left >= len(self.dev)):
            change = f"thresholds fitted to {self._champion.change}"
            self._champion.trials = await self.evaluator.trials(decision, self.dev)
            await self._keep_if_best(
                Candidate(decision.replace(thresholds=thresholds), change, "fit")
            )

    async def _keep_if_best(self, candidate: Candidate) -> None:
        """Make a candidate that has met all of dev the best, if it beats the best."""
        candidate.trials = await self.evaluator.trials(candidate.decision, self.dev)
        # A best that has not met all of dev was dropped in halving for being far behind.
        if len(self.best.trials) == len(self.dev):
            theirs = self.goal.rank(self.best.decision, self.best.trials)
            if self.goal.rank(candidate.decision, candidate.trials) <= theirs:
                self._log_step(candidate, "beaten")
                return
        self.best = candidate
        self._log_step(candidate, "best so far")

    def _room(self, set_aside: int = 0) -> int:
        """How many challengers the call budget can compare, with calls left to tune the best."""
        dev = len(self.dev)
        # A set's probes are among the cases that it is fitted on, and are paid for already.
        to_fit = max(0, dev // 4 - PROBE_CASES) if self._has_probabilities else 0
        spare = self.left - set_aside - to_fit - (dev - len(self._champion.trials))
        return sum(halving_cost(count, dev) <= spare for count in range(1, _MOST_CHALLENGERS + 1))

    async def _propose(self, seed: str) -> list[Candidate]:
        """As many new candidates as the call budget can compare, the most promising first."""
        parent, picker = self._champion.decision, self._picker
        picker.update(parent, self._on_train, seed)
        found, seconds = self._crossed(), list[Candidate]()
        if not (sets := picker.variations(parent)):
            tried = await self._new_sets(seed)
            found, seconds = [*tried[:1], *found], tried[1:2]
        parts = parts_to_reword(parent, self._on_train, meanings=self.meanings)
        for idea in (idea for pair in zip_longest(sets, parts) for idea in pair if idea):
            if len(found) >= self._room(1):
                break
            if not isinstance(idea, Part):
                if self._room(picker.replies_to_write(idea)) > len(found):
                    found.append(await picker.candidate(parent, idea))
            elif candidate := await self._reworded(idea, seed):
                found.append(candidate)
        fresh = {
            c.decision.hash: c for c in (*found, *seconds) if c.decision.hash not in self._tried
        }
        entered = list(fresh.values())[: self._room()]
        self._tried |= {candidate.decision.hash for candidate in entered}
        return entered

    async def _new_sets(self, seed: str) -> list[Candidate]:
        """One draw of examples, and the sets that balancing it leads to, best first."""
        picker, parent = self._picker, self._champion.decision
        shown = picker.even_set()
        replies = picker.replies_to_write(shown)
        if not shown or not self._room(replies):
            return []
        probes = max(n for n in range(MOST_PROBES + 1) if self._room(replies + n * PROBE_CASES))
        return await picker.balanced(parent, shown, self.goal, probes, seed)

    def _crossed(self) -> list[Candidate]:
        """The champion's examples with the runner-up's wording, or the other way round."""
        rival, champion = self._runner_up, self._champion
        if rival is None:
            return []
        shows, words = (rival, champion) if rival.family == "examples" else (champion, rival)
        decision = words.decision.replace(examples=shows.decision.document.get("examples"))
        return [Candidate(decision, f"the best so far, with {rival.change}", "crossed")]

    async def _reworded(self, part: Part, seed: str) -> Candidate | None:
        parent = self._champion.decision
        chat = chat_backend(self.writer)
        assert chat is not None
        request = part.request(parent, self._on_train, f"{seed}-{part}", chat.writer_mistakes)
        text = part.reworded(parent, await self.evaluator.text(self.writer, request, seed))
        known = prompt_text(self.start)
        if why := objection(text, part.text(self.start), known, self.train):
            self._log_step(Candidate(parent, str(part), "wording"), f"rejected: {why}")
            return None
        return Candidate(part.applied(parent, text), str(part), "wording")

    def _log_step(self, candidate: Candidate, fate: str) -> None:
        def value(of: Candidate) -> float | None:
            return self.goal.figures(of.decision, of.trials).get(self.goal.metric)

        met = len(candidate.trials)
        best = value(self.best) if len(self.best.trials) == len(self.dev) else None
        step = Step(self.evaluator.used, candidate.change, met, value(candidate), best, fate)
        self.steps.append(step)
        self.on_step(step)
