"""How a shape talks to a chat model, and the text helpers that all prompts share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from faircall.core.case import Case, content_hash
from faircall.core.definition import Definition
from faircall.core.messages import Message, Reply, Request
from faircall.core.verdict import Verdict

_THINKING = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning")},
    "<seed:think>": "</seed:think>",
    "[think]": "[/think]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
"""How models open and close their reasoning, where a server leaves it in the reply's text."""


class Prompt(ABC):
    """Builds a definition's requests and reads their replies.

    `words` are what the model is to say in place of the labels, if anything.
    """

    observed: ClassVar[bool] = False
    """Whether the model does its normal job and is watched, instead of being asked for labels."""

    reply_tokens = 100
    """A guess at the length of a reply, for estimates of cost."""

    def __init__(self, definition: Definition, words: tuple[str, ...] = ()) -> None:
        self.definition, self.shape, self.words = definition, definition.shape, words

    @abstractmethod
    def request(self, case: Case) -> Request: ...

    @abstractmethod
    def read(self, case: Case, reply: Reply) -> Verdict:
        """Raises DecisionError for anything short of a clear verdict."""


def fenced(sections: dict[str, str]) -> str:
    """Put each text between tags that none of the texts holds."""
    suffix = ""
    if any("<" in text for text in sections.values()):
        closing = re.compile(rf"<\s*+/\s*+({'|'.join(map(re.escape, sections))})", re.IGNORECASE)
        if any(closing.search(text) for text in sections.values()):
            # No text can hold its own hash, and unlike a nonce it leaves the request cacheable.
            suffix = f"-{content_hash(sections)}"
    return "\n\n".join(
        f"<{name}{suffix}>\n{text}\n</{name}{suffix}>" for name, text in sections.items()
    )


def transcript(turns: Iterable[Message], user: str = "user", assistant: str = "assistant") -> str:
    """A conversation as lines of text."""
    speakers = {"user": user, "assistant": assistant}
    lines = []
    for turn in turns:
        calls = [
            f"[calls {call.name} with {json.dumps(call.arguments, ensure_ascii=False)}]"
            for call in turn.tool_calls
        ]
        said = " ".join(filter(None, [turn.content, *calls]))
        lines.append(f"{speakers.get(turn.role, turn.role)}: {said}")
    return "\n".join(lines)


def without_thinking(text: str) -> str:
    """What follows the reasoning that a reply opens with; empty if that never ends."""
    text = text.strip()
    if text.startswith(("{", "```")):
        return text  # A closing tag in here is quoted, not the model's own.
    while True:
        opened = next((tag for tag in _THINKING if text[: len(tag)].lower() == tag), None)
        # Some chat templates open `<think>` themselves, so that the reply only closes it.
        _, *parts = re.split(f"(?i)({re.escape(_THINKING[opened or '<think>'])})", text)
        if not parts:
            return "" if opened else text
        # Reasoning may quote its own closing tag, and so may the JSON after it.
        rest = "".join(parts[1:]).strip()
        if _is_json(rest):
            return rest
        text = parts[-1].strip()


def _is_json(text: str) -> bool:
    try:
        json.loads(text.strip("`").removeprefix("json"), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def escape_special_tokens(text: str) -> str:
    """An embedded model's tokenizer would read `<|im_end|>` in a text as the end of the turn."""
    return text.replace("<|", "<\N{ZERO WIDTH SPACE}|")
