"""Sets of examples to show the model, drawn from train."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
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
_LONGEST = 1500


class ExamplePicker:
    """Chooses from `train`, favouring the classes and the cases that the model gets wrong."""

    def __init__(
        self, start: Decision, train: Sequence[Case], bench: Bench, author: Decision
    ) -> None:
        self._start = start
        self._bench = bench
        self._author = author
        self._records: dict[str, dict[str, Any]] = {}
        self._seen: dict[str, Trial] = {}
        self._classes: dict[Answer, list[Case]] = defaultdict(list)
        for case in train:
            if _can_be_shown(start, case):
                self._classes[kind_of(case)].append(case)

    def sets(self, parent: Decision, trials: list[Trial], seed: str) -> list[list[Case]]:
        """Different sets worth trying, the most promising first."""
        chance = random.Random(seed)
        self._seen |= {t.case.id: t for t in trials if outcome_of(parent, t) == "right"}
        usable = {case.id: case for members in self._classes.values() for case in members}
        wrong = [t.case for t in trials if outcome_of(parent, t) == "wrong" and t.case.id in usable]
        chance.shuffle(wrong)
        # One order for all sets, so that they overlap and few replies have to be written.
        missed_ids = {case.id for case in wrong}
        pools = {
            kind: sorted(chance.sample(members, len(members)), key=lambda c: c.id not in missed_ids)
            for kind, members in self._classes.items()
        }
        missed = Counter(kind_of(case) for case in wrong)

        def drawn(size: int, lean: float) -> list[Case]:
            shares = {
                k: (1 - lean) / len(pools) + lean * missed[k] / max(len(wrong), 1) for k in pools
            }
            order = [
                ((n + 0.5) / shares[kind], case)
                for kind, members in pools.items()
                for n, case in enumerate(members)
                if shares[kind]
            ]
            chosen = [case for _, case in sorted(order, key=lambda pair: pair[0])[:size]]
            return chance.sample(chosen, len(chosen))

        shown_now = {case.fingerprint for case in parent.examples}
        current = [case for case in usable.values() if case.fingerprint in shown_now]
        if not current:
            found = [drawn(12, 0.5), drawn(max(6, len(pools)), 0), drawn(16, 0.75)]
        else:
            mended = [*current, *wrong[:4]][-MOST_EXAMPLES:]
            found = [chance.sample(mended, len(mended)), drawn(len(current), 0.25)]
            found += [[*current[2:], *wrong[:2]], chance.sample(current, len(current) * 2 // 3)]
        return [cases for cases in found if cases and cases != current]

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
