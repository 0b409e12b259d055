"""Mine logs: read, filter, rank, and add to a file of cases."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace as with_changes
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from faircall.core.case import Case
from faircall.core.errors import InputError, listing
from faircall.core.loop import wait_for
from faircall.core.messages import Tool
from faircall.core.spelling import number
from faircall.datasets.selection import Selection
from faircall.evaluation.job import Job
from faircall.evaluation.runner import execute
from faircall.importers.logs.formats import Reader, Thread
from faircall.mine.case_files import as_written, earlier_cases, write_cases
from faircall.mine.collector import LogCollector, log_files
from faircall.mine.labels import MISS, by_person, finding, updated
from faircall.mine.plan import Options, Plan
from faircall.mine.ranking import RankerCases, ranked, scored
from faircall.mine.summary import Finding, Mined, RankError
from faircall.mine.temp_table import TempTable
from faircall.mine.turns import TAKEN, UNKNOWN, LoggedTurn, masked_turn
from faircall.pipeline.decision import Decision, load

Logs = str | Path | Iterable[str | Path]
_MOST_NAMED = 20


def mine(logs: Logs, out: str | Path, **options: Unpack[Options]) -> Mined:
    """Add a case to `out` for each user turn in `logs`, which are files or folders.

    Unreadable records and ranker errors are counted in the result; only bad input raises.
    """
    with closing(TempTable[LoggedTurn](LoggedTurn)) as turns:
        mining = _Mining(Path(out), Plan(options), turns)
        mining.read(logs)
        wait_for(mining.decide())
        return mining.write()


async def amine(logs: Logs, out: str | Path, **options: Unpack[Options]) -> Mined:
    """As `mine`, for async code."""
    with closing(TempTable[LoggedTurn](LoggedTurn)) as turns:
        mining = _Mining(Path(out), Plan(options), turns)
        await asyncio.to_thread(mining.read, logs)
        await mining.decide()
        return await asyncio.to_thread(mining.write)


class _Mining:
    def __init__(self, out: Path, plan: Plan, turns: TempTable[LoggedTurn]) -> None:
        self._out, self._plan, self._turns = out, plan, turns
        self._tool = plan.tool
        self._test = load({"tools": {plan.tool.name: ""}})
        self._summary = Mined(out=str(out), tool=plan.tool.name)
        self._masked_ids: dict[str, str] = {}

    def read(self, logs: Logs) -> None:
        summary, plan = self._summary, self._plan
        files, skipped = log_files([logs] if isinstance(logs, str | Path) else logs, self._out)
        if skipped:
            more = [f"{len(skipped) - _MOST_NAMED:,} more"] * (len(skipped) > _MOST_NAMED)
            names = listing([*skipped[:_MOST_NAMED], *more], "and")
            summary.notes.append(f"Skipped {names}: hidden, or not JSON. Name a file to read it.")
        for _ in earlier_cases(self._out, self._test):
            pass  # A file that cannot be added to is refused before any call is paid for.
        with closing(TempTable[Thread](Thread)) as threads:
            collector = LogCollector(self._turns, Reader(threads), summary, plan.most_context)
            for path in files:
                collector.read(path)
            collector.add_tool_steps()
        if not self._turns:
            why = "".join(f" {each.place}: {each.message}." for each in summary.unreadable[:1])
            raise InputError(
                f"No user turn was found in {listing(files[:5], 'and')}.{why} A log is JSON or "
                "JSON Lines from OpenAI, Anthropic, ShareGPT, ChatGPT, Langfuse, OpenTelemetry "
                "or the web-search tool."
            )
        name = plan.tool.name
        if collector.description and not plan.described:
            self._tool = Tool(name, collector.description)
        if collector.called and collector.called.keys().isdisjoint([name, UNKNOWN]):
            others = listing([tool for tool, _ in collector.called.most_common(5)], "and")
            summary.notes.append(
                f"These logs call {others}, but never {name}. To mine for another, use --tool."
            )
        plan.before.check(
            lambda: (turn.case for turn in self._turns.scan()), {*TAKEN, "error", "context_missing"}
        )
        self._filter(plan.before)
        if not self._turns:
            raise InputError(f"None of the {summary.filtered_count:,} turns passes the filters.")
        if plan.mask:
            self._mask()

    def _mask(self) -> None:
        """After the filters, which may name an address, and before any model sees a turn."""
        for key in list(self._turns):
            turn = self._turns[key]
            if (hidden := masked_turn(turn.case)) != turn.case:
                self._turns[key] = replace(turn, case=hidden)
                self._masked_ids[hidden.fingerprint] = key
                self._summary.masked_count += 1

    def _filter(self, selection: Selection) -> None:
        for key in list(self._turns) if selection != Selection() else ():
            case = self._turns[key].case
            found = {"finding": finding(case, self._tool.name)}
            if not selection(replace(case, metadata=case.metadata | found)):
                del self._turns[key]
                self._summary.filtered_count += 1

    async def decide(self) -> None:
        plan, summary = self._plan, self._summary
        decisions = [*filter(None, [plan.ranker]), *plan.criteria]
        sources = [RankerCases(each, self._turns, self._tool) for each in decisions]
        for source in sources:
            if next(iter(source), None) is None:
                needs = listing(source.definition.inputs, "and")
                raise InputError(
                    f"{source.definition.name} takes {needs}, which no mined turn has. "
                    "Name its inputs after a case's fields, such as input and reply."
                )
        for decision, source in zip(decisions, sources, strict=True):
            await self._run(decision, await asyncio.to_thread(Job, decision, source, scored=False))
        summary.model = plan.ranker.model.name if plan.ranker else None

    async def _run(self, decision: Decision, job: Job) -> None:
        plan, summary = self._plan, self._summary
        with plan.progress(job.planned, decision.name) as step:
            run = await execute(job, with_changes(plan.settings, on_trial=step))
        for trial in run.trials:
            turn = self._turns[trial.case.id]
            if decision is plan.ranker:
                turn.case = ranked(turn.case, trial, decision, self._tool.name)
            else:
                turn.case = scored(turn.case, trial, decision)
            self._turns[trial.case.id] = turn
            if error := trial.error:
                failure = RankError(trial.case.id, decision.name, error.kind, error.message)
                summary.errors.append(failure)
        header = run.header
        summary.notes += [*run.notes, *filter(None, [header.stopped])]
        summary.calls += header.calls
        known = summary.cost is not None and header.cost is not None
        summary.cost = (summary.cost or 0) + (header.cost or 0) if known else None

    def write(self) -> Mined:
        summary = self._summary
        self._filter(self._plan.after)
        write_cases(self._out, self._test, map(self._counted, self._cases()))
        summary.misses.sort(key=lambda each: -(each.score or 0))
        summary.needless_calls.sort(key=lambda each: each.score or 0)
        return summary

    def _cases(self) -> Iterator[Case]:
        # The file is read again now: people may have labelled more while the ranker ran.
        matched = set()
        for old in earlier_cases(self._out, self._test):
            by_text = self._masked_ids.get(old.fingerprint, old.fingerprint)
            turn = self._turns.get(old.id) or self._turns.get(by_text)
            matched.add(turn and turn.case.id)
            new = turn and as_written(self._out, turn.case)
            yield updated(old, new, self._plan.decided, mask=self._plan.mask) if new else old
        for turn in self._turns.scan():
            if turn.case.id not in matched:
                self._summary.new_count += 1
                yield turn.case

    def _counted(self, case: Case) -> Case:
        summary, about = self._summary, case.metadata
        summary.count += 1
        about.pop("finding", None)
        if case.expected is None:
            return case
        summary.labelled_count += 1
        summary.person_count += by_person(case)
        if kind := finding(case, self._tool.name):
            score = number(about.get("score"))
            found = Finding(case.id, case.text, score, about.get("reason"), about.get("source"))
            (summary.misses if kind == MISS else summary.needless_calls).append(found)
            return replace(case, metadata=about | {"finding": kind})
        return case
