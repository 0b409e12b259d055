"""One line of `require`, such as `f1: ">= 0.8"`."""

import operator
import re
from dataclasses import dataclass

from faircall.core.errors import InputError

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
FORM = re.compile(r"\s*(low|high)?\s*(>=|<=|==|>|<)\s*([+-]?(?:\d+(?:[.,]\d*)?|\.\d+))\s*(%?)\s*")


@dataclass(frozen=True)
class Requirement:
    metric: str
    text: str
    part: str
    """What is compared: the metric's "value", or the "low" or "high" end of its interval."""
    comparison: str
    bound: float

    @classmethod
    def parse(cls, metric: str, text: str) -> "Requirement":
        if not (match := FORM.fullmatch(text)):
            raise InputError(
                f'require.{metric} is "{text}". Write a comparison, such as ">= 0.8", '
                'or "low >= 0.8" for the low end of the interval.'
            )
        bound = float(match[3].replace(",", ".")) / (
            100 if match[4] and metric != "percent_correct" else 1
        )
        return cls(metric, text.strip(), match[1] or "value", match[2], bound)

    def holds(self, figure: float) -> bool:
        return bool(_COMPARISONS[self.comparison](round(figure, 12), self.bound))
