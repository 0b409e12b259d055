"""Keep people's labels when mining again, and find where a label disagrees with production."""

from msgspec.structs import replace

from faircall.backends.registry import is_registered
from faircall.core.case import Case, content_hash
from faircall.core.definition import ASK
from faircall.core.masking import masked
from faircall.datasets.case_fields import LABELLED_BY, PERSON
from faircall.importers.values import embedded
from faircall.mine.ranking import label_words
from faircall.mine.turns import CALL, REPLY, UNKNOWN

MISS, NEEDLESS_CALL = "miss", "needless_call"


def _names_model(case: Case) -> bool:
    return is_registered(str(case.metadata.get(LABELLED_BY, "")).strip().partition("/")[0])


def by_person(case: Case) -> bool:
    """Also true of a model's label that was then edited, with `labelled_by` left as it was."""
    if case.expected is None:
        return case.metadata.get(LABELLED_BY) == PERSON
    predicted = case.metadata.get("ranker_said")
    return not _names_model(case) or predicted not in (
        None,
        label_words(case.expected, case.also_ok),
    )


def updated(old: Case, new: Case) -> Case:
    """A case of the file, mined again. It keeps its id, group, split and any added fields."""
    earlier = {
        name: value
        for name, value in old.metadata.items()
        # An earlier error no longer stands once its column has a value.
        if not (name.endswith("_error") and name.removesuffix("_error") in new.metadata)
        and not (name == "rank_error" and new.expected is not None)
    }
    about = new.metadata | {k: v for k, v in earlier.items() if k not in new.metadata}
    label = old if new.expected is None else new
    if by_person(old):
        label = old
        about[LABELLED_BY] = PERSON if _names_model(old) else earlier.get(LABELLED_BY, PERSON)
    return replace(
        old,
        # Masking is as it is now asked for, but a text that someone has edited stays.
        inputs=new.inputs if masked(old.inputs) == masked(new.inputs) else old.inputs,
        expected=label.expected,
        also_ok=label.also_ok,
        context=new.context,
        group=new.group if not old.group or content_hash(old.group) == new.group else old.group,
        metadata=about,
    )


def finding(case: Case, tool: str) -> str | None:
    """MISS or NEEDLESS_CALL where the label and production disagree."""
    about = case.metadata
    if not isinstance(case.expected, tuple) or about.get("production") not in (CALL, REPLY):
        return None
    accepted = [a for a in (case.expected, *case.also_ok) if isinstance(a, tuple)]
    if tool in embedded(about.get("called", ())):
        return None if any(tool in answer for answer in accepted) else NEEDLESS_CALL
    if UNKNOWN in embedded(about.get("called", ())):
        return None
    asked = any(mark in str(about.get("reply", "")) for mark in "?\uff1f\u061f")
    excused = any(tool not in answer and (asked or answer != (ASK,)) for answer in accepted)
    return MISS if tool in case.expected and not excused else None
