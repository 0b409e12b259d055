"""Training cases: their targets, their group keys and their cross-validation folds."""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from faircall.core.case import WHOLE, Case, Labels, content_hash, position
from faircall.core.definition import Definition
from faircall.core.errors import InputError, listing
from faircall.datasets.cases import load_cases

FOLDS = 5
MOST_TRAINING_CASES = 20_000
_FEWEST_CASES, _ENOUGH_TO_LEAD = 10, 100
_BACKGROUND = "faircall.background"


def target(definition: Definition, case: Case) -> Labels:
    """The labels to learn from a labelled case. Flags that a pattern decides are not learned."""
    assert case.expected is not None
    shape = definition.shape
    return tuple(label for label in shape.labels_of(case.expected) if label not in shape.patterns)


def outcome(definition: Definition, case: Case) -> Labels:
    """The target; for a multi-label shape, only whether anything fires."""
    shape, labels = definition.shape, target(definition, case)
    return ("fires",) * bool(shape.fired(labels)) if shape.multi_label else labels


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


def require_covered(definition: Definition, cases: Sequence[Case]) -> None:
    """Refuse to decide alone with a classifier that could never give some label."""
    trained = {label for case in cases for label in target(definition, case)}
    if missing := definition.shape.uncovered(trained):
        raise InputError(
            f"No case of {definition.name} is labelled {listing(missing[:5])}, so the learned "
            "model could never give that. Add such cases, or use a chat model with `--model`."
        )


def labelled(cases: Iterable[Case]) -> list[Case]:
    return list(islice((case for case in cases if case.expected is not None), MOST_TRAINING_CASES))


def own_training_cases(definition: Definition) -> list[Case]:
    """What the classifier is fitted on in production."""
    return [*definition.examples, *(labelled(load_cases(definition)) if definition.cases else [])]


def training_cases(
    definition: Definition, source: Iterable[Case], *, cross_validate: bool, keep_test: bool
) -> list[Case]:
    """What it is fitted on to be evaluated on `source`.

    By default these are the production cases. With `cross_validate`, or if the definition has no
    cases, those of `source` are added. `keep_test` leaves out the test split of `source`.
    """
    own, given = own_training_cases(definition), labelled(source)
    if keep_test:
        test = {case.fingerprint for case in given if case.assigned_split == "test"}
        own, given = ([c for c in cases if c.fingerprint not in test] for cases in (own, given))
    # A set of one class, such as harmless traffic, is there to test the model as it stands.
    if (definition.cases and not cross_validate) or (own and not is_trainable(definition, given)):
        return own
    texts = {case.fingerprint for case in given}
    own = [case for case in own if case.fingerprint not in texts]
    return [*(map(_as_background, own) if len(given) >= _ENOUGH_TO_LEAD else own), *given]


def _as_background(case: Case) -> Case:
    """Mark a case as being from other traffic: it counts for little, and tunes nothing."""
    return replace(case, metadata={_BACKGROUND: True})


def is_background(case: Case) -> bool:
    return _BACKGROUND in case.metadata


def group_keys(case: Case) -> tuple[str, ...]:
    """Hashes that a case shares with its duplicates, whatever their capitals and spacing, and
    with its group. Saved classifiers hold them, so they must not change."""
    case = case.metadata.get(WHOLE, case)
    texts = [case.text, *(turn.content for turn in case.context if turn.role != "system")]
    text = content_hash([" ".join(text.casefold().split()) for text in texts])
    return (text, content_hash({"group": case.group})) if case.group else (text,)


def assign_folds(definition: Definition, cases: Sequence[Case]) -> dict[str, int]:
    """The fold of each group key. A group shares a fold, and each outcome is spread evenly."""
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
