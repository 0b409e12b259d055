"""Running totals of a run's trials, and the slices that they can be taken over."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from faircall.core.case import Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError
from faircall.core.spelling import folded, number
from faircall.core.verdict import Trial
from faircall.store.store import Outcome

if TYPE_CHECKING:
    from faircall.metrics.quality import Quality
    from faircall.metrics.tally import Tally

_MOST_SLICES = 200
_NONE = "(none)"


def outcome_of(definition: Definition, trial: Trial) -> Outcome:
    if trial.verdict is None:
        return "error"
    right = definition.shape.is_right(trial.case, trial.verdict.answer)
    return "unlabelled" if right is None else "right" if right else "wrong"


@dataclass
class Spread:
    """The mean and the largest of some numbers; None while there are none."""

    count: int = 0
    total: float = 0.0
    largest: float | None = None

    def add(self, value: float | None) -> None:
        if value is not None:
            self.count += 1
            self.total += value
            self.largest = value if self.largest is None else max(self.largest, value)

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None


class Totals:
    def __init__(self, definition: Definition, trials: Iterable[Trial] = ()) -> None:
        self._definition = definition
        self._tally: Tally | None = None
        self._untallied: list[Trial] = []
        self.outcomes: Counter[Outcome] = Counter()
        self.error_kinds: Counter[str] = Counter()
        self.stages: Counter[str] = Counter()
        self.latency, self.prompt_tokens, self.cost = Spread(), Spread(), Spread()
        self.cached = self.labelled = 0
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> Outcome:
        outcome = outcome_of(self._definition, trial)
        self.outcomes[outcome] += 1
        self.labelled += trial.case.expected is not None
        if trial.error is not None:
            self.error_kinds[trial.error.kind] += 1
        if (verdict := trial.verdict) is not None:
            self._untallied.append(trial)
            if len(self._untallied) >= 256:
                self._tallied()
            self.latency.add(verdict.timed)
            self.prompt_tokens.add(verdict.usage.input_tokens)
            self.cost.add(verdict.usage.cost)
            self.cached += verdict.cached
            if verdict.decided_by:
                self.stages[verdict.decided_by] += 1
        return outcome

    def _tallied(self) -> "Tally":
        # Put off, so that a few verdicts that nobody measures do not wait for numpy to load.
        from faircall.metrics.tally import Tally, cell_of

        if self._tally is None:
            self._tally = Tally()
        for trial in self._untallied:
            self._tally.add(cell_of(self._definition, trial), trial.case.cluster, trial.case.id)
        self._untallied.clear()
        return self._tally

    @property
    def cost_per_case(self) -> float | None:
        """What a verdict cost when it was made, cached or not; None if any has no price."""
        verdicts = self.outcomes.total() - self.outcomes["error"]
        return self.cost.mean if self.cost.count == verdicts else None

    def headline(self, *, scored: bool) -> dict[str, float | None]:
        """What a list of runs shows of this one."""
        names = self._definition.shape.headline if scored else ()
        figures = {name: self.quality.metrics[name].value for name in names}
        return figures | {"errors": self.outcomes["error"]}

    @cached_property
    def quality(self) -> "Quality":
        """Computed once, so read it only after the last trial."""
        from faircall.metrics.quality import quality

        return quality(self._definition, self._tallied().sample())


class Slicer:
    """Names a case's slice by a field, ignoring letter case and rounding numbers of many values.

    Raises InputError if no case has the field, or it has too many values.
    """

    def __init__(self, field: str, cases: Iterable[Case]) -> None:
        self._field = field
        numbers = {value: number(value) for value in set(map(self._value, cases)) if value}
        if not numbers:
            raise InputError(f'No case has a field "{field}" to slice by.')
        if None in numbers.values():
            spellings = {folded(value): value for value in sorted(numbers)}
            self._names = {value: spellings[folded(value)] for value in numbers}
            self.order = [*sorted(spellings.values()), _NONE]
        else:
            whole = len({round(n or 0) for n in numbers.values()}) > 2 or len(numbers) > 12
            self._names = {v: f"{round(n or 0) if whole else n:g}" for v, n in numbers.items()}
            self.order = [*sorted(set(self._names.values()), key=float), _NONE]
        if len(self.order) - 1 > _MOST_SLICES:
            raise InputError(f'"{field}" has over {_MOST_SLICES} values, too many to slice by.')

    def __call__(self, case: Case) -> str:
        return self._names.get(self._value(case), _NONE)

    def _value(self, case: Case) -> str:
        value = case.field(self._field)
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value))
        return "" if value is None else str(value).strip()
