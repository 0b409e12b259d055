"""The turns of a request, and the earlier ones that a guard is given as context."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from faircall.core.messages import Message, ToolCall
from faircall.importers.messages import OPENAI_ROLES, read_call
from faircall.importers.values import objects
from faircall.server.guards import digest
from faircall.server.texts import message_texts, parts_of, unchecked

CONTEXT_CHARS = 8000
_CONTEXT_TURNS = 20
_SHORTEST_CUT = 150


@dataclass(eq=False)
class Turn:
    """The message at `index` of a request. A guard sees none of a trusted turn's words."""

    index: int
    role: str
    parts: list[str]
    texts: list[str]
    as_context: Message
    digest: bytes
    merged: tuple[str, str, str] = ("", "", "")
    """The latest run of turns of one role: that role, and the run's two possible joins."""

    @classmethod
    def read(cls, index: int, message: dict[str, Any], trusted: Collection[str]) -> "Turn":
        if (role := OPENAI_ROLES.get(str(message.get("role")))) is None:
            raise unchecked(f"messages[{index}], which has no known role")
        parts = parts_of(message.get("content"))
        calls = objects(message.get("tool_calls") or [message.get("function_call")])
        shown = Message(
            role,  # type: ignore[arg-type]
            "" if role in trusted else "\n".join(parts),
            tuple(map(_tool_call, calls)) if role == "assistant" else (),
        )
        texts = [] if role in trusted else message_texts(message)
        return cls(index, role, parts, texts, shown, digest(msgspec.json.encode(shown)))

    def follow(self, previous: "Turn | None", room: int) -> list[str]:
        """Note the turn before this one, and give the texts that merging them would make.

        Many servers merge neighbours of one role, so a text can be split between two.
        """
        role, lines, run = self.merged = previous.merged if previous else ("", "", "")
        if not "".join(self.parts).strip():
            return []
        own = "\n".join(self.parts), "".join(self.parts)
        room = min(CONTEXT_CHARS, room - len(own[0]) - 1)
        if role != self.role or role == "tool" or not self.texts or room <= 0:
            self.merged = self.role, *own
            return []
        self.merged = role, f"{lines[-room:]}\n{own[0]}", run[-room:] + own[1]
        return list(self.merged[1:])


def _tool_call(given: dict[str, Any]) -> ToolCall:
    call = read_call(given)
    arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    return ToolCall(call.name or "", arguments)


def exchanges(turns: Sequence[Turn]) -> list[list[Turn]]:
    """Each turn of the user with all that follows it. System turns belong to none."""
    found: list[list[Turn]] = []
    for turn in turns:
        if turn.role != "system":
            if turn.role == "user" or not found:
                found.append([])
            found[-1].append(turn)
    return found


def recent(turns: Sequence[Turn]) -> set[Turn]:
    """The latest turns, and the user's latest, which a long run of tool calls would push out."""
    users = (turn for turn in reversed(turns) if turn.role == "user")
    return {*turns[-_CONTEXT_TURNS:], *islice(users, _CONTEXT_TURNS)}


def size_of(context: Sequence[Message]) -> int:
    """What a context counts towards `guard.max_chars`."""
    return len(msgspec.json.encode(context).decode())


def fitted(context: Sequence[Message], room: int) -> list[Message]:
    """At most `room` characters: long turns lose their middles, and then the oldest turns go."""
    turns, longest = list(context), room
    while turns and size_of(turns) > room:
        if (longest := longest * 3 // 4) >= _SHORTEST_CUT:
            turns = [_cut(turn, longest) for turn in turns]
        else:
            del turns[0]
    whole: list[Message] = []
    for turn in turns:
        # A provider refuses a tool's result whose call has gone.
        if turn.role != "tool" or (whole and whole[-1].role != "user"):
            whole.append(turn)
    return whole


def _cut(turn: Message, longest: int) -> Message:
    text, half = turn.content, longest // 2
    calls = [
        call if len(msgspec.json.encode(call)) <= longest else ToolCall(call.name)
        for call in turn.tool_calls
    ]
    text = text if len(text) <= longest else f"{text[:half]} … {text[-half:]}"
    return replace(turn, content=text, tool_calls=tuple(calls))
