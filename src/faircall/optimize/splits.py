"""Labelled cases, divided so that nothing learned from one split is also in another."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from faircall.core.case import Answer, Case
from faircall.core.definition import Definition
from faircall.core.errors import InputError

_FEWEST = 5


@dataclass(frozen=True)
class Splits:
    train: list[Case]
    dev: list[Case]
    test: list[Case]

    @classmethod
    def of(cls, definition: Definition, cases: Iterable[Case]) -> "Splits":
        labelled = [case for case in cases if case.expected is not None]
        # A group or a text in two splits stays in the later one, and an example's is in none.
        taken = {key for case in definition.examples for key in _keys(case)}
        parts = {}
        for name in ("test", "dev", "train"):
            parts[name] = [
                case
                for case in labelled
                if case.assigned_split == name and taken.isdisjoint(_keys(case))
            ]
            taken |= {key for case in parts[name] for key in _keys(case)}
            if len(parts[name]) < _FEWEST:
                raise InputError(
                    f"Only {len(parts[name])} labelled cases fall in {name}, and a search needs "
                    f"{_FEWEST} in each split. Label more: a reliable gain takes a hundred or so."
                )
        return cls(**parts)


def _keys(case: Case) -> tuple[str, str]:
    return case.cluster, case.fingerprint


def kind_of(case: Case) -> Answer:
    """The class that a labelled case belongs to."""
    assert case.expected is not None
    return case.expected if isinstance(case.expected, tuple) else round(case.expected)


def evenly_mixed(cases: Sequence[Case], seed: str) -> list[Case]:
    """A random order in which every first part has each class in about its true share."""
    chance = random.Random(seed)
    classes: dict[Answer, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        classes[kind_of(case)].append(case)
    placed = []
    for members in classes.values():
        chance.shuffle(members)
        offset = chance.random()
        placed += [((n + offset) / len(members), case) for n, case in enumerate(members)]
    return [case for _, case in sorted(placed, key=lambda pair: pair[0])]
