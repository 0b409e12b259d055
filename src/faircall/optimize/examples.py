"""Sets of examples to show the model, drawn from train."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import Any

from faircall.core.case import Answer, Case
from faircall.core.definition import ASK
from faircall.core.messages import Message, Request
from faircall.core.verdict import Trial
from faircall.datasets.case_fields import case_record
from faircall.evaluation.totals import outcome_of
from faircall.optimize.evaluator import CandidateEvaluator
from faircall.optimize.splits import kind_of
from faircall.pipeline.decision import Decision

_USUAL_EXAMPLES, _MOST_EXAMPLES = 24, 32
# In characters: one example, and a set. A set must fit the embedded model's context.
_LONGEST, _LONGEST_SET = 1500, 12_000


class ExamplePicker:
    """Chooses from `train`, favouring the cases that the model gets wrong."""

    def __init__(
        self,
        start: Decision,
        train: Sequence[Case],
        evaluator: CandidateEvaluator,
        author: Decision,
    ) -> None:
        self._start = start
        self._evaluator = evaluator
        self._author = author
        self._records: dict[str, dict[str, Any]] = {}
        self._seen: dict[str, Trial] = {}
        self._wrong: list[Case] = []
        self._chance = random.Random(0)
        self._classes: dict[Answer, list[Case]] = defaultdict(list)
        for case in train:
            if _can_be_shown(start, case):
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

    def pool(self, kind: Answer) -> list[Case]:
        return self._classes[kind]

    def even_set(self) -> list[Case]:
        """The commonest classes in turn, leaving at least half of train to try the set on."""
        classes = sorted(self._classes.values(), key=len, reverse=True)
        rows = [[case for case in row if case] for row in zip_longest(*classes)]
        size = min(_USUAL_EXAMPLES, sum(map(len, classes)) // 2)
        mixed = [case for row in rows for case in self._chance.sample(row, len(row))]
        return fitting(mixed[:size])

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
        return [cases for cases in map(fitting, found) if now and cases != now]

    async def applied(self, parent: Decision, cases: list[Case]) -> tuple[Decision, str]:
        """`parent` with the user's own examples and `cases`, and that change in words."""
        own = self._start.document.get("examples", [])
        records = [await self._record(case) for case in cases]
        balance = Counter(parent.shape.shown(kind_of(case)) for case in cases).most_common(5)
        mix = "; ".join(f"{count} x {name}" for name, count in balance)
        return parent.replace(examples=[*own, *records]), f"{len(cases)} examples ({mix})"

    def _is_text(self, case: Case) -> bool:
        """Whether the assistant's turn is a reply without a call."""
        shape = self._start.shape
        return shape.prompt.observed and not shape.fired(kind_of(case))

    async def _record(self, case: Case) -> dict[str, Any]:
        if case.id not in self._records:
            record = case_record(self._start, case)
            kept = (*case.inputs, "context", "expected", "group")
            shown_part = {name: record[name] for name in kept if name in record}
            if case.tools is not None:
                # Without its tools it is another case, and the original would then be scored.
                shown_part["group"] = case.cluster
            self._records[case.id] = shown_part | await self._details(case)
        return self._records[case.id]

    async def _details(self, case: Case) -> dict[str, Any]:
        """What the assistant's turn says. A stock phrase would teach it to stop answering."""
        verdict = self._seen[case.id].verdict if case.id in self._seen else None
        if not self._start.shape.prompt.observed:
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
        text = (await self._evaluator.text(self._author, request)).strip()
        return {"reply": re.split(r"\n\s*\n", text)[0][:400]} if text else {}


def _length(case: Case) -> int:
    return len(case.text) + sum(len(turn.content) for turn in case.context)


def fitting(cases: list[Case]) -> list[Case]:
    """As many of the last cases as a set may hold."""
    totals = accumulate(map(_length, reversed(cases[-_MOST_EXAMPLES:])))
    return cases[len(cases) - sum(total <= _LONGEST_SET for total in totals) :]


def _can_be_shown(decision: Decision, case: Case) -> bool:
    # A call of one case's own tool would be shown to cases that are not offered it.
    shared = {*decision.shape.fired(kind_of(case))} <= {*decision.labels}
    return _length(case) <= _LONGEST and shared and not case.also_ok
