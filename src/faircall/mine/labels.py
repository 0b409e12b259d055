"""Keep people's edits when mining again, and find where a label disagrees with production."""

from collections.abc import Collection

from msgspec.structs import replace

from faircall.backends.registry import is_registered
from faircall.core.case import Case, content_hash
from faircall.core.definition import ASK
from faircall.core.masking import masked_case
from faircall.datasets.case_fields import LABELLED_BY, PERSON
from faircall.importers.values import embedded
from faircall.mine.ranking import label_words
from faircall.mine.turns import CALL, OUTCOME, REPLY, UNKNOWN, masked_value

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


def updated(old: Case, new: Case, decided: Collection[str], *, mask: bool) -> Case:
    """A case of the file, mined again. It keeps its id, group, split and any added fields.

    Only its `decided` fields, which models fill in, are replaced. What came from the log is
    masked or unmasked as is now asked for, and otherwise stays: someone may have edited it.
    """
    hidden_old, hidden_new = masked_case(old), masked_case(new)
    kept = hidden_old if mask else old
    about = dict(new.metadata)
    # The log may since have come to hold the rest of the turn.
    is_answered = "reply" in old.metadata or old.metadata.get("production") == REPLY
    if is_answered:
        about = {k: v for k, v in about.items() if k in old.metadata or k not in OUTCOME}
    for name, value in old.metadata.items():
        if name not in about:
            # An earlier error no longer stands once its column has a value.
            is_cured = name.endswith("_error") and name.removesuffix("_error") in new.metadata
            if not (is_cured or (name == "rank_error" and new.expected is not None)):
                about[name] = value
        elif name.casefold() not in decided and (is_answered or name not in OUTCOME):
            hidden = masked_value(name, value if isinstance(about[name], str) else embedded(value))
            if name != "source" and str(hidden) != str(masked_value(name, about[name])):
                about[name] = hidden if mask else value
    label = old if new.expected is None else new
    if by_person(old):
        label = old
        about[LABELLED_BY] = PERSON if _names_model(old) else old.metadata.get(LABELLED_BY, PERSON)
    return replace(
        old,
        inputs=(new if hidden_old.inputs == hidden_new.inputs else kept).inputs,
        context=(new if hidden_old.context == hidden_new.context else kept).context,
        expected=label.expected,
        also_ok=label.also_ok,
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
