"""Sets of few-shot examples, drawn from the training cases."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import Any

from msgspec.structs import replace

from faircall.core.case import Answer, Case
from faircall.core.definition import ASK
from faircall.core.masking import masked, masked_case
from faircall.core.messages import Message, Request
from faircall.core.verdict import Trial
from faircall.datasets.case_fields import case_record
from faircall.evaluation.totals import outcome_of
from faircall.optimize.evaluator import CandidateEvaluator
from faircall.optimize.goal import Goal
from faircall.optimize.halving import Candidate
from faircall.optimize.splits import evenly_mixed, kind_of
from faircall.pipeline.decision import Decision

PROBE_CASES, MOST_PROBES = 20, 4
_BEYOND_NOISE = 3
_USUAL_EXAMPLES, _MOST_EXAMPLES = 24, 32
# In characters: one example, and a set. A set must fit the embedded model's context.
_LONGEST, _LONGEST_SET = 1500, 12_000


@dataclass
class ExamplePicker:
    """Chooses from `train`, favouring the cases that the model gets wrong.

    An example goes out with every request in production, so it is masked before it is ever scored.
    """

    start: Decision
    train: Sequence[Case]
    evaluator: CandidateEvaluator
    writer: Decision

    def __post_init__(self) -> None:
        self._records: dict[str, dict[str, Any]] = {}
        self._seen: dict[str, Trial] = {}
        self._wrong: list[Case] = []
        self._chance = random.Random(0)
        self._classes: dict[Answer, list[Case]] = defaultdict(list)
        for case in map(_masked, self.train):
            if _can_be_shown(self.start, case):
                self._classes[kind_of(case)].append(case)

    def update(self, parent: Decision, trials: list[Trial], seed: str) -> None:
        """Take in a candidate's trials on train, and reorder each class with its mistakes first."""
        self._chance = random.Random(seed)
        self._seen |= {t.case.id: t for t in trials if outcome_of(parent, t) == "right"}
        missed = {t.case.id for t in trials if outcome_of(parent, t) == "wrong"}
        for members in self._classes.values():
            self._chance.shuffle(members)
            members.sort(key=lambda case: case.id not in missed)
        self._wrong = [c for members in self._classes.values() for c in members if c.id in missed]
        self._chance.shuffle(self._wrong)

    def even_set(self) -> list[Case]:
        """The commonest classes in turn, leaving at least half of train to try the set on."""
        classes = sorted(self._classes.values(), key=len, reverse=True)
        rows = [[case for case in row if case] for row in zip_longest(*classes)]
        size = min(_USUAL_EXAMPLES, sum(map(len, classes)) // 2)
        mixed = [case for row in rows for case in self._chance.sample(row, len(row))]
        return _within_limits(mixed[:size])

    def replies_to_write(self, cases: list[Case]) -> int:
        return sum(self._is_text(case) and case.id not in self._records for case in cases)

    def variations(self, parent: Decision) -> list[list[Case]]:
        """Changes to the examples that a search gave `parent`; none if it has none."""
        usable = {c.fingerprint: c for members in self._classes.values() for c in members}
        now = [usable[case.fingerprint] for case in parent.examples if case.fingerprint in usable]
        wrong = self._wrong
        found = [
            [*now, *wrong[:2]],
            self._chance.sample(now, len(now)),
            [*wrong[:4], *now],
            now[len(now) // 3 :],
        ]
        return [cases for cases in map(_within_limits, found) if now and cases != now]

    async def balanced(
        self, parent: Decision, shown: list[Case], goal: Goal, probes: int, seed: str
    ) -> list[Candidate]:
        """The sets tried, best first: `shown`, then each one correcting the mix of the last.

        A few examples too many of one class can turn a model's "always" into "never". So the mix
        at which it gives each label about as often as it should is found on a few training cases.
        """
        if not probes:
            return [await self.candidate(parent, shown)]
        taken = {case.cluster for case in shown}
        rest = evenly_mixed([case for case in self.train if case.cluster not in taken], seed)
        # A quarter stays spare, to correct the set with.
        cases = rest[: min(PROBE_CASES, len(rest) - len(rest) // 4)]
        taken |= {case.cluster for case in cases}
        tried = []
        for _ in range(probes):
            candidate = await self.candidate(parent, shown)
            trials = await self.evaluator.trials(candidate.decision, cases)
            tried.append((goal.rank(parent, trials), candidate))
            surplus = _surplus(parent, trials, list(dict.fromkeys(map(kind_of, shown))))
            over, under = (
                max(surplus, key=surplus.__getitem__),
                min(surplus, key=surplus.__getitem__),
            )
            if min(surplus[over], -surplus[under]) < _BEYOND_NOISE:
                break
            # The last examples weigh most, so one is added there; after going too far, it is
            # swapped for another of its kind. Either way the start of the prompt stays cached.
            overshot = len(tried) > 1 and kind_of(shown[-1]) == over
            spare = [
                case
                for case in self._classes[over if overshot else under]
                if case.cluster not in taken
            ]
            if not spare:
                break
            shown = _within_limits([*(shown[:-1] if overshot else shown), spare[0]])
            taken.add(spare[0].cluster)
        return [candidate for _, candidate in sorted(tried, key=lambda pair: pair[0], reverse=True)]

    async def candidate(self, parent: Decision, cases: list[Case]) -> Candidate:
        """`parent` with the user's own examples and `cases`."""
        own = self.start.document.get("examples", [])
        records = [await self._record(case) for case in cases]
        balance = Counter(parent.shape.shown(kind_of(case)) for case in cases).most_common(5)
        mix = "; ".join(f"{count} x {name}" for name, count in balance)
        decision = parent.replace(examples=[*own, *records])
        return Candidate(decision, f"{len(cases)} examples ({mix})", "examples")

    def _is_text(self, case: Case) -> bool:
        """Whether the assistant's turn is a reply without a call."""
        shape = self.start.shape
        return shape.prompt.observed and not shape.fired(kind_of(case))

    async def _record(self, case: Case) -> dict[str, Any]:
        if case.id not in self._records:
            record = case_record(self.start, case)
            kept = (*case.inputs, "context", "expected", "group")
            shown_part = {name: record[name] for name in kept if name in record}
            if case.tools is not None:
                # Without its tools it is another case, and the original would then be scored.
                shown_part["group"] = case.cluster
            self._records[case.id] = shown_part | masked(await self._details(case))
        return self._records[case.id]

    async def _details(self, case: Case) -> dict[str, Any]:
        """What the assistant's turn says. A stock phrase would teach it to stop answering."""
        verdict = self._seen[case.id].verdict if case.id in self._seen else None
        if not self.start.shape.prompt.observed:
            return {"reason": verdict.reason} if verdict is not None and verdict.reason else {}
        if not self._is_text(case):
            calls = verdict.tool_calls if verdict is not None else ()
            return (
                {"arguments": calls[0].arguments} if len(calls) == 1 and calls[0].arguments else {}
            )
        task = "Ask for the missing detail" if case.expected == (ASK,) else "Reply"
        request = Request(
            system=f"{task} in one short sentence.",
            messages=(*case.context, Message("user", case.text)),
            temperature=0,
            need="gist",
        )
        text = (await self.evaluator.text(self.writer, request)).strip()
        return {"reply": re.split(r"\n\s*\n", text)[0][:400]} if text else {}


def _masked(case: Case) -> Case:
    hidden = masked_case(case)
    # The group ties the example to its original, which must not be scored beside it.
    return case if hidden == case else replace(hidden, group=case.cluster)


def _surplus(decision: Decision, trials: list[Trial], kinds: list[Answer]) -> dict[Answer, int]:
    """How many more times each kind of answer was given than it was wanted."""
    surplus = Counter[Answer]()
    for trial in trials:
        if trial.verdict is not None:
            for kind in kinds:
                surplus[kind] += decision.shape.agree(kind, trial.verdict.answer)
                surplus[kind] -= decision.shape.agree(kind, kind_of(trial.case))
    return {kind: surplus[kind] for kind in kinds}


def _length(case: Case) -> int:
    return len(case.text) + sum(len(turn.content) for turn in case.context)


def _within_limits(cases: list[Case]) -> list[Case]:
    """As many of the last cases as a set may hold."""
    totals = accumulate(map(_length, reversed(cases[-_MOST_EXAMPLES:])))
    return cases[len(cases) - sum(total <= _LONGEST_SET for total in totals) :]


def _can_be_shown(decision: Decision, case: Case) -> bool:
    # A call of one case's own tool would be shown to cases that are not offered it.
    shared = {*decision.shape.fired(kind_of(case))} <= {*decision.labels}
    return _length(case) <= _LONGEST and shared and not case.also_ok
