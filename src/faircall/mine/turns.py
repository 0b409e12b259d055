"""A case for each user turn of a chat, with what production did."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from faircall.core.case import Case, column_key, content_hash
from faircall.core.errors import InputError
from faircall.core.masking import masked_case, masked_field
from faircall.core.messages import Message, ToolCall
from faircall.datasets.case_fields import LABELLED_BY, OWN_FIELDS
from faircall.files.tables import LONGEST_FIELD
from faircall.importers import web_search
from faircall.importers.logs.chat import Chat, seconds_between

CALL, REPLY, UNKNOWN = "call", "reply", "unknown"
"""What production did with a turn: called some tool, only replied, or the log does not say."""
RANKED = ("score", "reason", LABELLED_BY, "ranker_said", "rank_error", "finding")
OUTCOME = ("production", "called", "calls", "reply")
_UNMASKED = ("called", "model", "lag", "source")
TAKEN = {*OWN_FIELDS, *RANKED, *OUTCOME, "input", "time", "model", "lag", "source", "output"}
TAKEN |= {web_search.CALL, web_search.MESSAGE}


class LoggedTurn(Struct, array_like=True):
    """A turn as one record shows it."""

    case: Case
    direct: bool = True
    """False where it is only the history of a later call, from which calls are often removed."""
    shortened: bool = False


def logged_turns(chat: Chat, source: str, most_context: int) -> Iterator[LoggedTurn]:
    messages = chat.messages
    users = [at for at, message in enumerate(messages) if message.role == "user"]
    if not users:
        return
    # Without an id, the opening exchange is what all records of one chat have in common.
    group = str(chat.id or content_hash(messages[: users[0] + 2])).strip()
    fields = {_field_name(name): value for name, value in chat.fields.items()}
    started = _iso(chat.time)
    for at, end in zip(users, [*users[1:], len(messages)], strict=True):
        if at < chat.start:
            continue
        if len(messages[at].content) > LONGEST_FIELD:
            raise InputError(f"a message is over the limit of {LONGEST_FIELD:,} characters")
        inputs, begin = {"input": messages[at].content}, max(0, at - most_context)
        while 0 < begin < at and messages[begin].role != "user":
            begin += 1
        context, is_last = tuple(messages[begin:at]), end == len(messages)
        returned = [name for place, name in chat.returned.items() if at < place < end]
        about = _outcome(messages[at + 1 : end], returned)
        if time := _iso(chat.times.get(at)) or started:
            about["time"] = time
        if model := chat.models.get(at + 1) or chat.model:
            about["model"] = model
        lag = chat.lag if is_last else None
        if lag is None and chat.times and about["production"] != UNKNOWN:
            lag = seconds_between(chat.times.get(at), chat.times.get(at + 1))
        if lag is not None:
            about["lag"] = lag
        about["source"] = source
        case = Case(
            id=content_hash((inputs, context, None)),
            inputs=inputs,
            context=context,
            group=group,
            metadata=about | fields,
        )
        yield LoggedTurn(case, is_last or not chat.is_call, begin > 0)


def masked_turn(case: Case) -> Case:
    """A mined case with all that came from the log masked."""
    about = {name: masked_value(name, value) for name, value in case.metadata.items()}
    return replace(masked_case(case), group=masked_field("id", case.group), metadata=about)


def masked_value(name: str, value: Any) -> Any:
    return value if name in _UNMASKED else masked_field(name, value)


def _iso(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="seconds") if time else None


@lru_cache(maxsize=4096)
def _field_name(name: str) -> str:
    """A log's own field must not be read back as one of ours, least of all as a label."""
    key = column_key(name)
    return f"log_{name}" if key in TAKEN or "expected" in key else name


def _outcome(after: list[Message], returned: list[str]) -> dict[str, Any]:
    own = [message for message in after if message.role == "assistant"]
    outcome: dict[str, Any] = {"production": REPLY if own else UNKNOWN}
    calls = [call for message in own for call in message.tool_calls]
    if not calls and any(message.role == "tool" for message in after):
        # A result shows that there was a call, even where the call was not logged.
        calls = [*map(ToolCall, returned or [UNKNOWN])]
    outcome = with_calls(outcome, calls)
    if own and not own[-1].tool_calls:
        outcome["reply"] = own[-1].content
    return outcome


def with_calls(about: dict[str, Any], calls: Iterable[ToolCall]) -> dict[str, Any]:
    """A turn's fields, with the calls of any tools that they do not name yet."""
    known = about.get("called", ())
    if not (new := [call for call in calls if call.name not in known]):
        return about
    return about | {
        "production": CALL,
        "called": list(dict.fromkeys([*known, *(call.name for call in new)])),
        "calls": [
            *about.get("calls", ()),
            *({"name": c.name, "arguments": c.arguments} for c in new),
        ],
    }


def merged(old: LoggedTurn, new: LoggedTurn) -> LoggedTurn | None:
    """Merge two records of one turn; None if `new` adds nothing."""
    before, after = old.case.metadata, new.case.metadata
    if after["production"] == UNKNOWN:
        return None
    outcome = {name: after[name] for name in OUTCOME if name in after}
    if before["production"] == UNKNOWN:
        # A failed request that was tried again has nothing left to tell.
        about = after if new.direct else before | outcome
        return replace(new, case=replace(new.case, metadata=about))
    if old.case.group != new.case.group:
        return None
    if new.direct and not old.direct:
        reply = {"reply": before["reply"]} if "reply" in before else {}
        fuller = len(before.get("calls", ())) > len(after.get("calls", ()))
        kept = {name: before[name] for name in OUTCOME if name in before and fuller}
        return replace(new, case=replace(new.case, metadata=after | reply | kept))
    if "reply" in before:
        return None
    # The turn was in the middle of its calls, and this record shows how it went on.
    if len(after.get("calls", ())) < len(before["calls"]):
        outcome = {"reply": after["reply"]} if "reply" in after else {}
    return replace(old, case=replace(old.case, metadata=before | outcome))
