"""Choose cases by split, field or time."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from faircall.core.case import SPLITS, Case, column_key
from faircall.core.errors import InputError, listing, nearest
from faircall.core.spelling import folded, number, truth
from faircall.importers.values import moment, paths_in, value_at

TIME_FIELDS = ("time", "timestamp", "created_at", "date")
_CONDITION = re.compile(r"\s*(.+?)\s*(>=|<=|!=|==|=|>|<|~)\s*(.*?)\s*", re.DOTALL)
_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_MOST_SUGGESTED = 500
_NO_VALUE = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none"}
_AGES = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class Selection:
    """`where` holds conditions such as `category=travel`, `score>=3` or `input~weather`.
    `since` (inclusive) and `until` (exclusive) are dates, times or ages such as `7d`."""

    split: str | None = None
    where: Sequence[str] = ()
    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        if self.split not in (None, *SPLITS):
            raise InputError(f'"{self.split}" is not a split. Use {listing(SPLITS)}.')
        _ = self._tests  # A bad condition is refused now, not after calls were paid for.

    @cached_property
    def _tests(self) -> list[Callable[[Case], bool]]:
        tests = [_condition(text) for text in self.where]
        if self.split:
            tests.append(lambda case: case.assigned_split == self.split)
        if self.since:
            tests.append(_in_time(self.since, operator.ge))
        if self.until:
            tests.append(_in_time(self.until, operator.lt))
        return tests

    def __call__(self, case: Case) -> bool:
        return all(test(case) for test in self._tests)

    def check(self, cases: Callable[[], Iterable[Case]], optional: Collection[str] = ()) -> None:
        """Refuse a condition on a field that no case has, or on a value that no case matches.

        `optional` names fields that are real even where no case has them.
        """
        for text in self.where:
            _check(text, cases(), {*optional, "id", "group", "expected", "split"})


def _check(text: str, cases: Iterable[Case], fields: set[str]) -> None:
    (name, sign, wanted), holds = _parts(text), _condition(text)
    is_field, is_met = column_key(name) in fields, False
    values: set[str] = set()
    for case in cases:
        value = _field(case, name)
        is_field, is_met = is_field or value is not None, is_met or holds(case)
        if is_field and is_met:
            return
        if not is_field and len(fields) < _MOST_SUGGESTED:
            fields.update(case.inputs, paths_in(case.metadata))
        if value is not None and len(values) < _MOST_SUGGESTED:
            values.update(map(str, value if isinstance(value, list | tuple) else [value]))
    if not is_field:
        raise InputError(f'{text}: no case has the field "{name}". {nearest(name, sorted(fields))}')
    hint = f" {nearest(wanted, sorted(values))}" if sign in ("=", "==") else ""
    raise InputError(f"{text}: no case matches.{hint}")


def _parts(text: str) -> tuple[str, ...]:
    if not (match := _CONDITION.fullmatch(text)):
        raise InputError(f'"{text}" is not a condition. Write, say, category=travel or "score>=3".')
    return match.groups()


def _field(case: Case, name: str) -> Any:
    value = case.field(name)
    return value_at(case.metadata, name) if value is None and "." in name else value


def _condition(text: str) -> Callable[[Case], bool]:
    name, sign, wanted = _parts(text)

    def holds(case: Case) -> bool:
        value = _field(case, name)
        items = value if isinstance(value, list | tuple) else [value]
        if name == "expected" and not value and isinstance(value, tuple):
            items = [False, "none"]
        if sign == "!=":
            return not any(_same(item, wanted) for item in items)
        try:
            return any(_compare(item, sign, wanted) for item in items if item is not None)
        except InputError as error:
            raise InputError(f"{text}, case {case.id}: {error} Correct one of them.") from None

    return holds


def _same(value: Any, wanted: str) -> bool:
    if number(value) is not None and number(wanted) is not None:
        return number(value) == number(wanted)
    if truth(wanted) is not None and truth(value) is truth(wanted):
        return True
    return folded("" if value is None else value) == folded(wanted)


def _compare(value: Any, sign: str, wanted: str) -> bool:
    if sign == "~":
        return folded(wanted) in folded(value)
    if sign not in _ORDERS:
        return _same(value, wanted)
    for read in (number, moment):
        if (left := read(value)) is not None and (right := read(wanted)) is not None:
            return bool(_ORDERS[sign](left, right))
    if folded(value) in _NO_VALUE:
        return False
    raise InputError(f'"{value}" and "{wanted}" are not both numbers or both ISO 8601 times.')


def _in_time(text: str, order: Callable[[datetime, datetime], bool]) -> Callable[[Case], bool]:
    if age := re.fullmatch(r"(\d{1,4})([mhdw])", text):
        bound: datetime | None = datetime.now(UTC) - timedelta(**{_AGES[age[2]]: int(age[1])})
    else:
        bound = moment(text)
    if bound is None:
        raise InputError(f'"{text}" is not a time. Write, say, 2026-12-31, 2026-12-31T09:00 or 7d.')

    def holds(case: Case) -> bool:
        value = next((v for name in TIME_FIELDS if (v := case.field(name))), None)
        if value is not None and moment(value) is None:
            raise InputError(f'Case {case.id} has the time "{value}". Write it as 2026-12-31.')
        when = moment(value)
        return when is not None and order(when, bound)

    return holds
