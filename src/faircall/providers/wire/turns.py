"""Conversations made acceptable to strict APIs, and calls and endings read back from them."""

from typing import Any, NamedTuple

import msgspec

from faircall.core.messages import Ending, Message, Request, ToolCall
from faircall.providers.errors import overflowed, transient

NO_RESULT = "(result not shown)"
NO_REPLY = "(reply not shown)"

_REASONS = {
    "done": "stop end_turn stop_sequence eos eos_token complete",
    "call": "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens",
    "refusal": "refusal content_filter content_filtered guardrail_intervened safety recitation "
    "prohibited_content sensitive",
    "too_long": "model_context_window_exceeded model_length",
    "server": "error abort insufficient_system_resource network_error",
}
_MEANINGS = {reason: meaning for meaning, reasons in _REASONS.items() for reason in reasons.split()}


class Turn(NamedTuple):
    message: Message
    ids: tuple[str, ...] = ()
    """The ids of an assistant's calls, or the one id that a tool's result answers."""
    stable: bool = False
    """Whether the turn belongs to the prefix that every case shares."""


def system_text(request: Request) -> str:
    """One leading system prompt: some servers allow no other."""
    inline = [m.content for m in request.messages if m.role == "system"]
    return "\n\n".join(text for text in (request.system, *inline) if text.strip())


def paired_turns(request: Request, *, fill: bool = True) -> list[Turn]:
    """The turns without blanks, each call followed by exactly one result (if `fill`)."""
    turns: list[Turn] = []
    owed: list[str] = []
    last = len(request.examples) + len(request.messages) - 1
    for index, message in enumerate((*request.examples, *request.messages)):
        stable = index < len(request.examples)
        if message.role == "tool":
            if owed:
                result = Message("tool", message.content.strip() or NO_RESULT)
                turns.append(Turn(result, (owed.pop(0),), stable))
            continue
        blank = not message.content.strip() and not message.tool_calls
        if message.role == "system" or (blank and index < last):
            continue
        if owed and fill:
            turns += [Turn(Message("tool", NO_RESULT), (id_,), turns[-1].stable) for id_ in owed]
        owed = [f"call_{index}_{n}" for n in range(len(message.tool_calls))]
        turns.append(Turn(message, tuple(owed), stable))
    return turns


def for_mistral(turns: list[Turn]) -> list[Turn]:
    """The turns with ids of nine digits, and an assistant's turn between a result and a user."""
    numbers: dict[str, str] = {}
    accepted: list[Turn] = []
    for turn in turns:
        if turn.message.role == "user" and accepted and accepted[-1].message.role == "tool":
            accepted.append(Turn(Message("assistant", NO_REPLY), (), accepted[-1].stable))
        ids = tuple(numbers.setdefault(id_, f"{len(numbers):09}") for id_ in turn.ids)
        accepted.append(turn._replace(ids=ids))
    return accepted


def cache_mark(turns: list[Turn], roles: tuple[str, ...]) -> int | None:
    """The last shared turn in one of `roles`; None if the system prompt should take the mark."""
    marks = [n for n, turn in enumerate(turns) if turn.stable and turn.message.role in roles]
    return marks[-1] if marks else None


def arguments_text(call: ToolCall) -> str:
    return msgspec.json.encode(call.arguments).decode()


def read_call(name: str, arguments: str | dict[str, Any]) -> ToolCall:
    """Raises ValueError unless the arguments are a JSON object."""
    if isinstance(arguments, str):
        arguments = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
    return ToolCall(name, arguments)


def read_ending(reason: str | None, *, has_calls: bool) -> Ending:
    """What any vendor's reason for stopping means, as gateways pass them on unchanged.

    Raises ProviderError where the reply was broken off, and ValueError for an unknown reason.
    """
    match _MEANINGS.get((reason or "stop").lower().partition(":")[0]):
        case "call" if not has_calls:
            raise ValueError("it ends in a call, but holds none")
        case "done" | "call":
            return "done"
        case "length":
            return "length"
        case "refusal":
            return "refusal"
        case "too_long":
            raise overflowed(f"the model's context is full ({reason})")
        case "server":
            raise transient("server", f"the reply was broken off ({reason})", lost=True)
    raise ValueError(f"it ends with {reason}")
