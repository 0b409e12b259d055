"""Divide cases by the value of a field."""

from collections.abc import Iterable

from faircall.core.case import Case
from faircall.core.errors import InputError
from faircall.core.spelling import folded, number

_MOST_SLICES = 200
_NONE = "(none)"


class Slicer:
    """Raises InputError if no case has the field, or it has too many values.

    Letter case is ignored, and numbers of many values are rounded to whole ones.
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
