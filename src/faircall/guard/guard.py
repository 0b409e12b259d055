"""Guard: check text against decisions, and fail closed."""

from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from pathlib import Path
from typing import Any

from faircall.core.errors import InputError, listing
from faircall.core.loop import together, wait_for
from faircall.guard.check import Check, combined
from faircall.guard.checker import Checker, Observer
from faircall.guard.holdback import HOLD, Holdback, Unit
from faircall.pipeline.decision import Decision, load

Source = Decision | str | Path | Mapping[str, Any]


class Guard:
    """Checks text against one or more decisions, all at once. Safe across threads and forks.

    Making one loads its models, and raises InputError for a missing key or policy. `on_check` is
    called with each decision, its case and its Check, on an event loop that it must not block.
    """

    def __init__(self, *decisions: "Source | Guard", on_check: Observer | None = None) -> None:
        if not decisions:
            raise InputError("A Guard needs at least one decision.")
        self._checkers: list[Checker] = []
        for given in decisions:
            if isinstance(given, Guard):
                self._checkers += given._checkers
            elif isinstance(given, Decision):
                self._checkers.append(Checker(given))
            elif isinstance(given, str | Path | Mapping):
                self._checkers.append(Checker(load(given)))
            else:
                raise InputError(
                    f"A Guard cannot be made of a {type(given).__name__}. Give each decision, "
                    "path or guard as an argument of its own."
                )
        seen = Counter[str]()
        for at, checker in enumerate(self._checkers):
            seen[name := checker.decision.name] += 1
            unique = name if seen[name] == 1 else f"{name}-{seen[name]}"
            self._checkers[at] = checker.copied(unique, on_check)
        self.decisions: Sequence[Decision] = [checker.decision for checker in self._checkers]
        self._names = dict.fromkeys(name for each in self.decisions for name in each.inputs)

    def check(self, text: str | None = None, /, **inputs: Any) -> Check:
        """Check the inputs, and optionally `context`. `text` fills the one input not named.

        Raises only for wrong arguments: trouble with a model is a Check with status "error".
        """
        return wait_for(self.acheck(text, **inputs))

    async def acheck(self, text: str | None = None, /, **inputs: Any) -> Check:
        """As `check`, for async code."""
        self._refuse_unknown(inputs)
        if len(self._checkers) == 1:
            return await self._checkers[0].check(text, inputs)
        return combined(await together(each.check(text, inputs) for each in self._checkers))

    def stream(
        self,
        chunks: Iterable[str | None],
        /,
        *,
        by: Unit = "sentence",
        hold: int = HOLD,
        **inputs: Any,
    ) -> Generator[str, None, None]:
        """Yield the text of `chunks` unchanged, as it passes. Raises Blocked.

        At every moment, all that has been yielded has passed `check` as one text. A part also
        waits until `hold` more characters have passed: by default, for the next part, which may
        be what makes it harmful.
        """
        held = self.holdback(by, hold, inputs)
        try:
            for chunk in chunks:
                held.add(chunk)
                if held.due and (text := wait_for(held.release())):
                    yield text
        finally:
            if isinstance(chunks, Generator):
                chunks.close()
        if text := wait_for(held.release(final=True)):
            yield text

    async def astream(
        self,
        chunks: AsyncIterable[str | None],
        /,
        *,
        by: Unit = "sentence",
        hold: int = HOLD,
        **inputs: Any,
    ) -> AsyncGenerator[str, None]:
        """As `stream`, for async code."""
        held = self.holdback(by, hold, inputs)
        try:
            async for chunk in chunks:
                held.add(chunk)
                if held.due and (text := await held.release()):
                    yield text
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()
        if text := await held.release(final=True):
            yield text

    def holdback(self, by: Unit, hold: int, inputs: Mapping[str, Any]) -> Holdback:
        """The state of one stream, for a caller that is handed its chunks."""
        self._refuse_unknown(inputs)
        return Holdback(self._checkers, inputs, by, hold)

    def answering(self, question: str) -> dict[str, str]:
        """What to name beside a reply: a decision with two inputs takes the question first."""
        named = {each.inputs[0]: question for each in self.decisions if len(each.inputs) == 2}
        for decision in self.decisions:
            if len(decision.inputs) > 2:
                raise InputError(
                    f"{decision.name} takes {listing(decision.inputs, 'and')}, but here there is "
                    "only a question and its reply. Give it one or two inputs."
                )
            if (name := decision.inputs[-1]) in named:
                raise InputError(
                    f'"{name}" is the reply in {decision.name}, but the question in another of '
                    "these guards. Rename it in one of them."
                )
        return named

    def require_one_input(self) -> None:
        """Raise InputError unless one text is all that this guard needs."""
        for decision in self.decisions:
            if len(decision.inputs) > 1:
                raise InputError(
                    f"{decision.name} takes {listing(decision.inputs, 'and')}, but an input guard "
                    "is given one text. Give it one input."
                )

    def _refuse_unknown(self, inputs: Mapping[str, Any]) -> None:
        """A misspelt input would otherwise go unchecked."""
        if unknown := inputs.keys() - self._names.keys() - {"context", "tools"}:
            raise InputError(
                f'This guard takes {listing(self._names, "and")}, but was given "{min(unknown)}".'
            )

    def __repr__(self) -> str:
        return f"<Guard {', '.join(decision.name for decision in self.decisions)}>"
