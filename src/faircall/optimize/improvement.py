"""Search, then test once: the whole of `improve`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec

from faircall.backends.backend import Services
from faircall.core.errors import DecisionError, InputError, check_options
from faircall.core.loop import wait_for
from faircall.datasets.cases import Cases, load_cases
from faircall.datasets.selection import Selection
from faircall.evaluation.comparison import Comparison, compare
from faircall.evaluation.dry_run import estimate
from faircall.evaluation.evaluate import as_store
from faircall.evaluation.job import Job
from faircall.evaluation.run import Run
from faircall.evaluation.runner import Settings, execute, new_header
from faircall.optimize.evaluator import CandidateEvaluator, MemoryCache
from faircall.optimize.goal import Goal
from faircall.optimize.saving import save
from faircall.optimize.search import Search, Step
from faircall.optimize.splits import Splits
from faircall.pipeline.decision import Decision, load
from faircall.pipeline.pipeline import chat_backend
from faircall.pipeline.prompts import request_for
from faircall.providers.budget import Budget
from faircall.store.store import Store

_USUAL_SEARCH = 1000
_SMALLEST_SEARCH = 20


class Options(TypedDict, total=False):
    columns: Mapping[str, str] | None
    goal: str | None
    """A metric. Default: kappa for a scale, else F1; recall if `min_precision` is given."""
    min_precision: float | None
    writer: str | None
    """The model that rewrites. Default: the definition's own."""
    meanings: bool
    """Whether the labels' descriptions may be reworded."""
    max_calls: int | None
    """For the search and the final test together."""
    max_cost: float | None
    concurrency: int | None
    seed: int
    store: Store | str | Path | None


@dataclass
class Improvement:
    start: Decision
    decision: Decision
    """The best on dev, whether or not its gain held up on test."""
    goal: Goal
    comparison: Comparison
    calls: int
    """Model calls made now, by the search and the test. Cached replies are not counted."""
    search_calls: int
    """What the search asked for, cached or not."""
    cost: float | None
    steps: list[Step]

    @property
    def reliable(self) -> bool:
        return self.goal.is_met_by(self.comparison)

    @property
    def sentence(self) -> str:
        if self.decision is self.start:
            return "No reliable gain: nothing beat the starting definition on dev."
        if self.reliable:
            return f"A reliable gain on held-out cases. {self.comparison.sentence}"
        if self.comparison.after.missing_count:
            return "No reliable gain: some test cases got no verdict. Run the same command again."
        if self.comparison.verdict == "better":
            return "No reliable gain: on held-out cases, precision is below the floor."
        return f"No reliable gain on held-out cases. {self.comparison.sentence}"

    @property
    def history(self) -> dict[str, Any]:
        return {
            "goal": str(self.goal),
            "metric": self.comparison.metric,
            "watched": self.goal.watched(self.comparison.metric),
            "before_run": self.comparison.before.id,
            "calls": self.calls,
            "reliable": self.reliable,
            "steps": msgspec.to_builtins(self.steps),
        }

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write the new definition, with the original's comments, whether or not it is `reliable`.

        Raises InputError if the file exists, unless `force` is set.
        """
        save(self.decision, Path(path), force=force)


@dataclass
class Improver:
    """Checks its input when made. `best` can be read at any time, also after an interruption."""

    start: Decision
    cases: Cases | None
    options: Options
    on_step: Callable[[Step], None] = lambda step: None
    on_call: Callable[..., None] = lambda *_: None

    def __post_init__(self) -> None:
        start, options = self.start, self.options
        tunable = start.backend.trainable and "thresholds" in start.shape.settings
        if not (chat_backend(start) or tunable):
            raise InputError(
                f"{start.model.name} reads no prompt, so there is nothing to improve. "
                "Name a chat model, such as `--model local`."
            )
        self.goal = Goal.of(start, options.get("goal"), options.get("min_precision"))
        self._source = load_cases(start, self.cases, options.get("columns"))
        self.splits = Splits.of(start, self._source)
        self._store = as_store(options.get("store"))
        test = self.test_job(start)
        # A reply without a call may need a second call, to tell a question from an answer.
        checks = start.follow_up or (test.follow_ups and start.follow_up is None)
        self._calls_per_case = 1 + bool(checks) + bool(start.argument_judge and not checks)
        self._test_calls = 2 * test.count * self._calls_per_case if chat_backend(start) else 0
        limit = options.get("max_calls")
        self.max_calls = (
            self._test_calls + _USUAL_SEARCH * self._calls_per_case if limit is None else limit
        )
        least = _SMALLEST_SEARCH * self._calls_per_case
        if (spare := self.max_calls - self._test_calls) < least:
            raise InputError(
                f"The final test needs {self._test_calls:,} calls, which leaves too few of "
                f"{self.max_calls:,} to search with. Allow at least "
                f"{self._test_calls + least:,}, and better several times that."
            )
        self._budget = Budget(spare, options.get("max_cost"))
        self._settings = Settings(
            self._store, concurrency=options.get("concurrency"), budget=self._budget
        )
        services = Services(
            cache=self._store.cache() if self._store else MemoryCache(),
            budget=self._budget,
            concurrency=options.get("concurrency"),
            need="outcome",
            follow_ups=test.follow_ups,
            training=test.training_cases,
        )
        self._evaluator = CandidateEvaluator(services, self._called)
        self._search = Search(
            start,
            self.splits.train,
            self.splits.dev,
            self.goal,
            self._evaluator,
            self._writer(),
            allowance=spare // self._calls_per_case,
            meanings=options.get("meanings", False),
            seed=options.get("seed", 0),
            on_step=lambda step: self.on_step(step),
        )

    @property
    def best(self) -> Decision:
        return self._search.best.decision

    def store_best(self) -> str:
        """Store `best` as a run that never started, and give its id. For a search that stopped."""
        assert self._store is not None
        header = new_header(self.test_job(self.best))
        header.stopped = "The search stopped before this candidate was tested."
        self._store.save_header(header)
        return header.id

    def _writer(self) -> Decision:
        name = self.options.get("writer")
        writer = self.start.replace(model=name) if name else self.start
        if (chat := chat_backend(writer)) is None:
            if name:
                raise InputError(f"{name} cannot write. Name a chat model as the writer.")
            return writer
        if name:
            # A missing key or price would otherwise show only after calls were paid for.
            model = chat.connect(Services(concurrency=self.options.get("concurrency")))
            if self._budget.max_cost is not None and model.ceiling(request_for(writer)) is None:
                raise InputError(f"{name} has no known price, so a cost limit cannot be kept.")
        spec = msgspec.structs.replace(writer.model, max_tokens=chat.writer_tokens)
        return msgspec.structs.replace(writer, model=spec)

    async def _reserve_for_test(self, limit: float) -> None:
        """Lower the search's cost limit by what the final test may cost."""
        if (once := (await estimate(self.test_job(self.start), Settings())).cost) is None:
            raise InputError("This model has no known price, so a cost limit cannot be kept.")
        self._test_cost = 3 * once * self._calls_per_case
        if limit <= self._test_cost:
            raise InputError(
                f"The final test may cost ${self._test_cost:.4f}. Allow more than that."
            )
        self._budget.max_cost = limit - self._test_cost

    def _called(self) -> None:
        if (limit := self.options.get("max_cost")) is not None:
            # Examples make a prompt cost more, and the final test with it.
            seen = 2 * self._evaluator.highest_cost * len(self.splits.test) * self._calls_per_case
            self._budget.max_cost = limit - max(self._test_cost, 1.2 * seen)
        self.on_call()

    def test_job(self, decision: Decision) -> Job:
        splits = self.splits
        return Job(decision, [*splits.train, *splits.dev, *splits.test], Selection("test"))

    async def run(self) -> Improvement:
        """Raises DecisionError in an outage."""
        if self._budget.max_cost is not None:
            await self._reserve_for_test(self._budget.max_cost)
        try:
            await self._search.run()
        except DecisionError as error:
            if error.kind != "budget":
                raise
        self._budget.max_calls, self._budget.max_cost = self.max_calls, self.options.get("max_cost")
        settings = replace(self._settings, on_trial=self.on_call)
        runs: list[Run] = []
        for decision in dict.fromkeys([self.start, self.best]):
            runs.append(run := await execute(self.test_job(decision), settings))
            if run.header.stopped and "budget" not in run.totals.error_kinds:
                raise DecisionError("unreachable", run.header.stopped)
        before, after = runs[0], runs[-1]
        metric = self.goal.deciding_metric({name: m.value for name, m in before.metrics.items()})
        spent = [self._evaluator.services.spend.cost, *(run.header.cost for run in runs)]
        found = Improvement(
            self.start,
            self.best,
            self.goal,
            compare(before, after, metric=metric, watched=self.goal.watched(metric)),
            calls=self._budget.calls,
            search_calls=self._evaluator.used,
            cost=None if None in spent else sum(cost or 0.0 for cost in spent),
            steps=self._search.steps,
        )
        after.header.attachments["improve"] = found.history
        if self._store:
            self._store.save_header(after.header)
        return found


def improve(
    decision: Decision | str | Path, cases: Cases | None = None, **options: Unpack[Options]
) -> Improvement:
    """Search for a better definition on train and dev, then compare it with the start on test."""
    return wait_for(aimprove(decision, cases, **options))


async def aimprove(
    decision: Decision | str | Path, cases: Cases | None = None, **options: Unpack[Options]
) -> Improvement:
    """As `improve`, for async code."""
    check_options("improve", options, Options)
    start = decision if isinstance(decision, Decision) else load(decision)
    return await Improver(start, cases, options).run()
