"""Sets of examples to show the model, drawn from train."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from faircall.core.answers import shown
from faircall.core.case import Answer, Case
from faircall.core.chat import Message, Request
from faircall.core.definition import ASK
from faircall.core.verdict import Trial
from faircall.files.case_fields import case_record
from faircall.improving.bench import Bench
from faircall.improving.splits import kind_of
from faircall.running.decision import Decision
from faircall.running.totals import outcome_of

MOST_EXAMPLES = 20
_USUAL_EXAMPLES = 12
_LONGEST = 1500


class ExamplePicker:
    """Chooses from `train`, favouring the cases that the model gets wrong."""

    def __init__(
        self, start: Decision, train: Sequence[Case], bench: Bench, author: Decision
    ) -> None:
        self._start = start
        self._bench = bench
        self._author = author
        self._records: dict[str, dict[str, Any]] = {}
        self._seen: dict[str, Trial] = {}
        self._wrong: list[Case] = []
        self._chance = random.Random(0)
        self._classes: dict[Answer, list[Case]] = defaultdict(list)
        for case in train:
            if _can_be_shown(start, case):
                self._classes[kind_of(case)].append(case)

    def study(self, parent: Decision, trials: list[Trial], seed: str) -> None:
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
        return [case for row in rows for case in self._chance.sample(row, len(row))][:size]

    def variations(self, parent: Decision) -> list[list[Case]]:
        """Changes to the examples that a search gave `parent`; none if it has none."""
        usable = {c.fingerprint: c for members in self._classes.values() for c in members}
        now = [usable[case.fingerprint] for case in parent.examples if case.fingerprint in usable]
        wrong = self._wrong
        found = [
            [*now, *wrong[:2]][-MOST_EXAMPLES:],
            self._chance.sample(now, len(now)),
            [*wrong[:4], *now][-MOST_EXAMPLES:],
            now[len(now) // 3 :],
        ]
        return [cases for cases in found if now and cases != now]

    async def applied(self, parent: Decision, cases: list[Case]) -> tuple[Decision, str]:
        """`parent` with the user's own examples and `cases`, and that change in words."""
        own = self._start.document.get("examples", [])
        records = [await self._record(case) for case in cases]
        balance = Counter(shown(parent, kind_of(case)) for case in cases).most_common(5)
        mix = ", ".join(f"{count} x {name}" for name, count in balance)
        return parent.replace(examples=[*own, *records]), f"{len(cases)} examples ({mix})"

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
        if self._start.shape != "tools":
            return {"reason": verdict.reason} if verdict is not None and verdict.reason else {}
        assert isinstance(case.expected, tuple)
        if self._start.fired(case.expected):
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
        text = (await self._bench.text(self._author, request)).strip()
        return {"reply": re.split(r"\n\s*\n", text)[0][:400]} if text else {}


def _can_be_shown(decision: Decision, case: Case) -> bool:
    size = len(case.text) + sum(len(turn.content) for turn in case.context)
    calls = decision.fired(case.expected) if isinstance(case.expected, tuple) else ()
    # A call of one case's own tool would be shown to cases that are not offered it.
    shared = decision.shape != "tools" or set(calls) <= set(decision.labels)
    return size <= _LONGEST and shared and not case.also_ok
