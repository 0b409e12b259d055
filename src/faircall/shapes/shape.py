"""The base of every shape. Its defaults are those of an answer with exactly one label."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from msgspec.structs import replace

from faircall.core.case import Answer, Case, Labels
from faircall.core.definition import Definition, GuardPolicy, Rule
from faircall.core.errors import InputError, excerpt, listing
from faircall.core.messages import Tool
from faircall.core.spelling import find_label, number, truth
from faircall.core.verdict import Trial, Verdict
from faircall.shapes.prompt import Prompt
from faircall.shapes.question import Question

if TYPE_CHECKING:
    from faircall.metrics.measures import Measure
    from faircall.metrics.tally import Cell

Thresholds = dict[str, float]
Rank = Callable[[Thresholds], tuple[float, ...]]
"""How well some thresholds serve a goal. Higher is better."""
_GRID = (0.01, 0.03, 0.05, *(n / 10 for n in range(1, 10)), 0.15, 0.25, 0.85, 0.95, 0.97, 0.99)


class Option(NamedTuple):
    """An answer on offer in the review page. One that `joins` can be marked beside others."""

    answer: Answer
    meaning: str
    joins: bool = False


class Shape:
    """A subclass's docstring describes its key in the JSON Schema of definitions."""

    key: ClassVar[str]
    """The key that chooses this shape in a definition."""
    entries: ClassVar[Any] = dict[str, str | None] | list[str | int | bool]
    """The type of the value under `key`."""
    fewest: ClassVar[int] = 2
    """How many entries it needs."""
    schema: ClassVar[dict[str, Any]] = {}
    """Further limits on that value, as JSON Schema."""
    settings: ClassVar[Collection[str]] = ("template", "reply", "extras", "reason", "thresholds")
    """Which of the keys that only some shapes take apply to this one."""
    prompt: ClassVar[type[Prompt]] = Question
    reason: ClassVar[bool] = False
    """Whether the model is asked for a reason by default."""
    multi_label: ClassVar[bool] = False
    """Whether an answer is a set of labels that fired, and may be empty."""
    by_sentence: ClassVar[bool] = False
    """Whether one sentence can raise a label for the whole text."""
    headline: ClassVar[tuple[str, ...]] = ("f1", "accuracy", "precision", "recall")
    """The metrics that sum up a run. `improve` raises the first."""
    compared_by: ClassVar[str] = "accuracy"
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    """Which of its own `measures` are better when lower."""
    rate: ClassVar[str] = "rate"
    """The name of the share of cases that get a label."""
    noun: ClassVar[str] = "label"
    accuracy_title: ClassVar[str] = "Accuracy"
    blank: ClassVar[Answer | None] = None
    """What an empty `expected` can mean, if not that the case is unlabelled."""
    nothing: ClassVar[str] = "none"
    """The empty answer, in words."""

    points = range(0)
    """The scores, where the labels are ordered numbers."""
    patterns: dict[str, Rule] = {}
    """The labels that terms or a regular expression decide, without a model."""
    tools: tuple[Tool, ...] = ()
    fallbacks: Labels = ()
    """Answers beside `labels`, which say what happened when nothing fired."""

    def __init__(self, entries: Any, guard: GuardPolicy) -> None:
        self.labels = self.parse(entries)
        self.guard = guard
        self.blocking: frozenset[str] = frozenset()
        """The labels that block. Empty where the definition cannot be a guard."""
        with suppress(InputError):
            self.blocking = frozenset(self.policy())

    # The definition.

    def parse(self, entries: Any) -> dict[str, str]:
        """Each label with its meaning, from the value under `key`. Raises InputError."""
        if isinstance(entries, list):
            entries = {str(x).lower() if isinstance(x, bool) else str(x): "" for x in entries}
        if len(entries) < self.fewest:
            least = "one entry" if self.fewest == 1 else "two entries"
            raise InputError(f'"{self.key}" needs at least {least}.')
        if not all(name.strip() for name in entries):
            raise InputError(f'"{self.key}" has an entry without a name.')
        return {name: (meaning or "").strip() for name, meaning in entries.items()}

    def check(self, definition: Definition) -> None:
        """Raise InputError if the definition's other keys do not suit this shape."""
        if not all(0 < bound <= 1 for bound in definition.thresholds.values()):
            raise InputError('"thresholds" are probabilities: above 0, and at most 1.')

    def reworded(self, entries: Any, label: str, meaning: str) -> Any:
        """The value under `key`, with another meaning for `label`."""
        entries = dict(self.labels) if isinstance(entries, list) else entries
        old = entries.get(label)
        return entries | {label: old | {"description": meaning} if type(old) is dict else meaning}

    @property
    def model_labels(self) -> list[str]:
        """The labels that a model decides."""
        return [label for label in self.labels if label not in self.patterns]

    @property
    def needs_model(self) -> bool:
        return not self.patterns or len(self.patterns) < len(self.labels)

    def uncovered(self, trained: Collection[str]) -> list[str]:
        """The labels that a classifier trained on the labels `trained` could never give."""
        return [label for label in self.model_labels if label not in trained]

    # Answers.

    def read(self, value: Any, tools: tuple[Tool, ...] | None = None) -> Answer:
        """Read an answer written as `expected` is. An error's text follows the field's name."""
        if isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        if label := find_label(value, self.labels):
            return (label,)
        alike = [name for name in self.labels if number(name) == number(value) is not None]
        alike = alike or [name for name in self.labels if truth(name) is truth(value) is not None]
        if len(alike) != 1:
            raise not_a_label(value, self.labels)
        return (alike[0],)

    def written(self, answer: Answer | None) -> Any:
        """An answer as a case file holds it: the inverse of `read`."""
        return None if answer is None else self.labels_of(answer)[0]

    def shown(self, answer: Answer | None) -> str:
        """An answer in a few words."""
        return "" if answer is None else ", ".join(self.labels_of(answer)) or self.nothing

    def labels_of(self, answer: Answer) -> Labels:
        return answer if isinstance(answer, tuple) else (str(round(answer)),)

    def fired(self, answer: Answer) -> Labels:
        """The labels of an answer, without any of `fallbacks`."""
        labels = self.labels_of(answer)
        return () if labels and labels[0] in self.fallbacks else labels

    def verdict(self, answer: Answer) -> Verdict:
        """Every backend's answer passes through here, as do merged and thresholded ones."""
        return Verdict(labels=self.labels_of(answer))

    def options(self, case: Case) -> list[Option]:
        return [Option((label,), meaning) for label, meaning in self.labels.items()]

    # Right or wrong.

    def agree(self, wanted: Answer, actual: Answer) -> bool:
        return wanted == actual

    def same_effect(self, wanted: Answer, actual: Answer) -> bool:
        """Whether an application would act alike on both. A cascade bounds how often not."""
        return self.agree(wanted, actual)

    def distance(self, wanted: Answer, actual: Answer) -> float:
        """How bad a mistake is. Lists of mistakes put the largest first."""
        return 0.0

    def wanted(self, case: Case, actual: Answer) -> Answer | None:
        """What `actual` is scored against: `expected`, unless it matches one of `also_ok`."""
        if case.also_ok and case.expected is not None:
            for answer in (case.expected, *case.also_ok):
                if self.agree(answer, actual):
                    return answer
        return case.expected

    def is_right(self, case: Case, actual: Answer) -> bool | None:
        """Whether `actual` is an accepted answer; None for an unlabelled case."""
        wanted = self.wanted(case, actual)
        return None if wanted is None else self.agree(wanted, actual)

    # Probabilities and thresholds.

    def with_probabilities(self, verdict: Verdict, probabilities: dict[str, float]) -> Verdict:
        """Add the probabilities to a verdict, with what follows from them."""
        rounded = {label: round(p, 6) for label, p in probabilities.items()}
        confidence = round(self.confidence(verdict.labels, probabilities), 6)
        return replace(verdict, probabilities=rounded, confidence=confidence)

    def confidence(self, labels: Labels, probabilities: dict[str, float]) -> float:
        return probabilities[labels[0]]

    def sureness(self, case: Case, verdict: Verdict) -> float | None:
        """The probability by which the review queue orders a verdict."""
        return verdict.confidence

    def predicted(self, probabilities: dict[str, float], thresholds: Thresholds) -> Answer:
        """The answer that these probabilities give."""
        usual = 1 / len(probabilities)
        return (max(probabilities, key=lambda x: probabilities[x] / thresholds.get(x, usual)),)

    def thresholded(self, verdict: Verdict, thresholds: Thresholds) -> Verdict:
        """Decide again from the probabilities. A verdict without any stays as it is."""
        if not thresholds or not verdict.probabilities:
            return verdict
        new = self.verdict(self.predicted(verdict.probabilities, thresholds))
        decided = replace(verdict, labels=new.labels, score=new.score)
        return self.with_probabilities(decided, verdict.probabilities)

    def tune(self, trials: Sequence[Trial], rank: Rank) -> Thresholds:
        """The best thresholds for trials that have probabilities; empty if none beat none."""
        usual = 0.5 if self.multi_label else 1 / len(self.labels)
        # Nearest the usual value first, so that a tie moves a threshold as little as possible.
        grid = sorted(_GRID, key=lambda bound: abs(bound - usual))
        shared = [dict.fromkeys(self.model_labels, bound) for bound in grid if self.multi_label]
        best = max([Thresholds(), *shared], key=rank)
        for label in self.model_labels:
            best = max([best, *(best | {label: bound} for bound in grid)], key=rank)
        return best

    # What blocks.

    def policy(self) -> Collection[str]:
        """The labels that block. Raises InputError if `guard` does not say."""
        guard = self.guard
        if guard.above is not None or guard.below is not None:
            raise InputError('"guard.above" and "guard.below" belong to a scale. Use `block`.')
        if guard.block == ():
            raise InputError('"guard.block" is empty, so this guard blocks nothing. Name a label.')
        if guard.block is None and not self.multi_label:
            raise InputError(
                f"a {self.key} does not say which of its labels to block. Add "
                f"`guard: {{block: [LABEL]}}`, naming {listing(self.labels)}."
            )
        return guard.block or self.labels

    def triggered(self, answer: Answer) -> Labels:
        """The labels of an answer that block."""
        if self.multi_label and not self.guard.block:
            return self.fired(answer)  # A case may bring tools that the definition lacks.
        return tuple(label for label in self.labels_of(answer) if label in self.blocking)

    def merged(self, verdicts: Sequence[Verdict]) -> Verdict:
        """One verdict for the windows of a long text. It blocks if any of theirs does."""
        return next((each for each in verdicts if self.triggered(each.answer)), verdicts[0])

    # Metrics.

    def measures(self, cells: "Sequence[Cell]") -> "dict[str, Measure]":
        """Metrics beyond accuracy, precision, recall and the others that every shape gets."""
        return {}

    def range_of(self, metric: str) -> tuple[float, float]:
        """The least and the greatest value of a metric."""
        return 0, 1

    def scored_labels(self, cells: "Sequence[Cell]") -> list[str]:
        """The labels that get metrics of their own: the definition's, then any others met."""
        answers = {answer for cell in cells for answer in (cell.wanted, cell.actual) if answer}
        met = {label for answer in answers for label in self.labels_of(answer)}
        return [*self.labels, *sorted(met - set(self.labels))]

    def tally(self, wanted: Answer, actual: Answer, label: str | None) -> tuple[bool, ...]:
        """Whether a verdict is a true positive, a false positive, a true negative and a false
        negative for `label`. Without one, positive means blocked."""
        due, given = (
            bool(self.triggered(each)) if label is None else label in self.labels_of(each)
            for each in (wanted, actual)
        )
        return due and given, given and not due, not (due or given), due and not given

    def possible_mistakes(self, cells: "Sequence[Cell]") -> list[tuple[Answer, Answer, float]]:
        """Expected answer, actual answer and relative weight of the mistakes that intervals
        allow for as pseudo-counts, even where no case showed them."""
        seen = {cell.wanted for cell in cells} - {None}
        answers: list[Answer] = [(x,) for x in self.labels if (x,) in seen or len(seen) < 2]
        return [(wanted, actual, 1.0) for wanted, actual in confusions(answers)]

    def categories(self, cells: "Sequence[Cell]") -> list[str]:
        """The usual rows of the confusion matrix, in order."""
        return list(self.labels)

    def place(self, cell: "Cell", categories: Collection[str]) -> tuple[str | None, str]:
        """A verdict's row and column in the confusion matrix. An unlabelled case has no row."""
        row = None if cell.wanted is None else self.category(cell.wanted)
        return row, self.category(cell.actual)

    def category(self, answer: Answer) -> str:
        return self.shown(answer)


def confusions(answers: Sequence[Answer]) -> list[tuple[Answer, Answer]]:
    """Each answer paired with up to eleven others."""
    return [
        (wanted, answers[(index + step) % len(answers)])
        for index, wanted in enumerate(answers)
        for step in range(1, min(len(answers), 12))
    ]


def quoted(value: object) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False, default=str))


def not_a_label(value: object, labels: Collection[str]) -> InputError:
    return InputError(f"is {quoted(value)}, which is not a label. Use {listing(labels)}.")
