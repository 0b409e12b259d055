"""Conversations made acceptable to strict APIs, and calls read back from them."""

from typing import Any, NamedTuple

import msgspec

from faircall.core.messages import Message, Request, ToolCall

NO_RESULT = "(result not shown)"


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
