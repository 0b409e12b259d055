"""Which labels block."""

from faircall.core.case import Answer, Labels
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.core.verdict import Verdict


class Policy:
    """Raises InputError for a definition whose `guard` does not say what to block."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self.blocking = frozenset(_blocking(definition))

    def blocks(self, answer: Answer) -> bool:
        return bool(self._among(answer if isinstance(answer, tuple) else (str(round(answer)),)))

    def triggered(self, verdict: Verdict) -> Labels:
        """What blocks among a model's labels. Patterns are matched apart, on the uncut text."""
        definition, found = self._definition, self._among(verdict.labels)
        if definition.shape == "scale":
            return (definition.name,) if found else ()
        return tuple(label for label in found if label not in definition.patterns)

    def _among(self, labels: Labels) -> Labels:
        definition = self._definition
        if definition.shape == "tools" and definition.guard.block is None:
            # A case may bring tools that the definition does not have.
            return definition.fired(labels)
        return tuple(label for label in labels if label in self.blocking)


def _blocking(definition: Definition) -> list[str]:
    guard, labels = definition.guard, list(definition.labels)
    if definition.shape == "scale":
        return _blocking_points(definition)
    if guard.above is not None or guard.below is not None:
        raise InputError('"guard.above" and "guard.below" belong to a scale. Use `block`.')
    if guard.block == ():
        raise InputError('"guard.block" is empty, so this guard blocks nothing. Name a label.')
    if guard.block is not None:
        return list(guard.block)
    if definition.shape == "choice":
        raise InputError(
            "a choice does not say which of its labels to block. Add `guard: {block: [LABEL]}`, "
            f"naming {listing(labels)}."
        )
    return labels


def _blocking_points(definition: Definition) -> list[str]:
    guard, points = definition.guard, definition.points
    blocking = [
        str(point)
        for point in points
        if str(point) in (guard.block or ())
        or (guard.above is not None and point > guard.above)
        or (guard.below is not None and point < guard.below)
    ]
    if not 0 < len(blocking) < len(points):
        raise InputError(
            f"this guard would block {'every' if blocking else 'no'} score from {points[0]} to "
            f"{points[-1]}. Give a bound, such as `guard: {{below: {points[1]}}}` or "
            f"`guard: {{above: {points[-2]}}}`; the bound itself is allowed."
        )
    return blocking
