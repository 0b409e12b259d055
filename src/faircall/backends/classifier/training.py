"""The cases that the classifier is fitted on: what they teach, and which belong together."""

from collections.abc import Sequence

from msgspec.structs import replace

from faircall.core.case import Case, Labels, content_hash, position
from faircall.core.definition import Definition
from faircall.core.errors import InputError

FOLDS = 5
_FEWEST_CASES = 10
_BACKGROUND = "faircall.background"


def target(definition: Definition, case: Case) -> Labels:
    """The labels that a labelled case teaches. Flags that a pattern decides are not learned."""
    assert case.expected is not None
    if not isinstance(case.expected, tuple):
        return (str(round(case.expected)),)
    return tuple(label for label in case.expected if label not in definition.patterns)


def outcome(definition: Definition, case: Case) -> Labels:
    """The lesson; for flags and tools, only whether anything fires."""
    labels = target(definition, case)
    return ("fires",) * bool(definition.fired(labels)) if definition.fires else labels


def varied(definition: Definition, cases: Sequence[Case]) -> bool:
    return len({outcome(definition, case) for case in cases}) > 1


def is_trainable(definition: Definition, cases: Sequence[Case]) -> bool:
    """Whether labelled `cases` are enough, and varied enough, to fit on."""
    return len(cases) >= _FEWEST_CASES and varied(definition, cases)


def require_trainable(definition: Definition, cases: Sequence[Case]) -> None:
    if not is_trainable(definition, cases):
        alike = ", all with the same outcome" * (len(cases) > 1 and not varied(definition, cases))
        raise InputError(
            f"The learned model needs at least {_FEWEST_CASES} labelled cases to fit on, with "
            f"more than one outcome among them; {definition.name} leaves it {len(cases)}{alike}. "
            "Label more cases, or use a chat model such as `--model local`."
        )


def as_background(case: Case) -> Case:
    """Mark a case as being from other traffic: it counts for little, and tunes nothing."""
    return replace(case, metadata={_BACKGROUND: True})


def is_background(case: Case) -> bool:
    return _BACKGROUND in case.metadata


def group_keys(case: Case) -> tuple[str, ...]:
    """Hashes that a case shares with its duplicates, whatever their capitals and spacing, and
    with its group. Saved classifiers hold them, so they must not change."""
    texts = [case.text, *(turn.content for turn in case.context if turn.role != "system")]
    text = content_hash([" ".join(text.casefold().split()) for text in texts])
    return (text, content_hash({"group": case.group})) if case.group else (text,)


def assign_folds(definition: Definition, cases: Sequence[Case]) -> dict[str, int]:
    """The fold of each `kin` hash. Kin share a fold, and each outcome is spread over the folds."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    keys = [group_keys(case) for case in cases]
    for own in keys:
        first, second = sorted((root(own[0]), root(own[-1])))
        parent[second] = first
    kinds: dict[str, set[tuple[bool, Labels]]] = {}
    for case, own in zip(cases, keys, strict=True):
        kinds.setdefault(root(own[0]), set()).add((is_background(case), outcome(definition, case)))
    roots = sorted(kinds, key=lambda key: (sorted(kinds[key]), position(key, b"fold")))
    folds = {key: index % FOLDS for index, key in enumerate(roots)}
    return {key: folds[root(key)] for key in list(parent)}
