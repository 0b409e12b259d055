"""What one model accepts: known from its name, and learned from the requests that it rejects."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from faircall.core.definition import ModelSpec
from faircall.core.messages import Request

Api = Literal["chat", "responses", "messages"]

_GPT = re.compile(r"gpt-(\d+(?:\.\d+)?)")
_CLAUDE = re.compile(r"claude-[a-z]+-(\d+)")
_THINKING_ROOM = 4096
_MOST_TOKENS = 16_384
# A small model that runs on is mostly caught in a loop, and each hundred tokens take seconds.
_LOCAL_TOKENS = 320
# Enough tokens to see whether a call begins, and to tell a question from an answer.
_GLIMPSE = {"outcome": 4, "calls": 4, "gist": 40}

# An optional feature: the body's keys that carry it, and the words of a 400 that blames it.
_OPTIONAL = {
    "temperature": (("temperature",), "temperature"),
    "logprobs": (("logprobs", "include"), "logprobs|log probabilities"),
    "prompt_cache_options": (("prompt_cache_options",), "prompt_cache"),
    "max_completion_tokens": (("max_completion_tokens",), "max_completion_tokens"),
    "reasoning_effort": (
        ("reasoning_effort", "reasoning", "output_config.effort"),
        r"effort|'reasoning'",
    ),
    "thinking": (("thinking",), "thinking"),
    "store": (("store",), r"\bstore\b"),
    "structured output": (
        ("response_format", "text", "output_config.format"),
        r"response_format|json_schema|text\.format|output_config|structured output",
    ),
    "tool_choice": (("tool_choice",), "tool_choice"),
}


@dataclass
class Dialect:
    spec: ModelSpec
    dropped: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        spec = self.spec
        name = spec.id.lower()
        gpt = _GPT.match(name) if spec.provider in ("openai", "azure") else None
        claude = _CLAUDE.match(name) if spec.provider == "anthropic" else None
        version = float(gpt[1]) if gpt and "-chat" not in name else 0.0
        self.is_local = spec.provider == "local"
        self.reasons = 5 <= version < 35 or bool(re.match(r"o\d", name))  # Azure spells 3.5 "35".
        self.only_responses = self.reasons and bool(re.search("-(pro|healthcare|codex)", name))
        self.can_skip_reasoning = (
            self.reasons
            and version >= 5.1
            and not self.only_responses
            and "-astra" not in name
            and not ("-sol" in name and version >= 6.1)
        )
        self.chat_tools_forbid_reasoning = self.reasons and version >= 5.4
        self.claude_thinks = bool(claude and int(claude[1]) >= 5)
        self.can_skip_thinking = name.startswith("claude-haiku-5")
        self._has_breakpoints = self.reasons and version >= 5.6
        if spec.output != "schema":
            self.dropped.add("structured output")
        if spec.output == "prompt":
            self.dropped.add("tools")
        if spec.provider in ("ollama", "openrouter", "local"):
            self.dropped.add("max_completion_tokens")
        if spec.provider == "ollama":
            self.dropped.add("tool_choice")
        if spec.temperature is not None and not self._samples:
            self.notes.append(f"{spec.name} takes no temperature, so it was left out.")

    def api(self, request: Request) -> Api:
        if self.spec.provider == "anthropic":
            return "messages"
        has_tools = bool(request.tools or self.forced_function(request))
        blocked = has_tools and self.chat_tools_forbid_reasoning and self.effort != "none"
        return self.spec.api or ("responses" if self.only_responses or blocked else "chat")

    @property
    def effort(self) -> str | None:
        if "reasoning_effort" in self.dropped:
            return None
        return self.spec.reasoning_effort or ("none" if self.can_skip_reasoning else None)

    @property
    def _samples(self) -> bool:
        """Whether temperature and log-probabilities are allowed."""
        return self.spec.provider != "anthropic" and (not self.reasons or self.effort == "none")

    @property
    def marks_cache(self) -> bool:
        return self._has_breakpoints and "prompt_cache_options" not in self.dropped

    def skips_thinking(self, request: Request) -> bool:
        """Whether to switch Claude's thinking off. An observed model is left as it is."""
        effort = self.spec.reasoning_effort
        wanted = effort == "none" or not (request.tools or effort)
        return self.can_skip_thinking and wanted and "thinking" not in self.dropped

    def thinks(self, request: Request) -> bool:
        if self.spec.provider == "anthropic":
            return self.claude_thinks and not self.skips_thinking(request)
        return self.effort != "none" and (self.reasons or self.effort is not None)

    def temperature(self, request: Request) -> float | None:
        if not self._samples or "temperature" in self.dropped:
            return None
        wishes = (self.spec.temperature, request.temperature, 0 if self.is_local else None)
        return next((wish for wish in wishes if wish is not None), None)

    def alternatives(self, request: Request) -> int:
        return request.alternatives if self._samples and "logprobs" not in self.dropped else 0

    def max_tokens(self, request: Request) -> int:
        if self.is_local and request.need != "all":
            return _GLIMPSE[request.need]
        if self.is_local and not self.spec.max_tokens:
            return _LOCAL_TOKENS * math.isqrt(request.room)
        usual = (512 if request.schema else 1024) + self.thinks(request) * _THINKING_ROOM
        first = self.spec.max_tokens or usual
        return max(first, min(first * request.room, _MOST_TOKENS))

    def one_call_only(self, request: Request) -> bool:
        """A small model that ran out of room has nearly always repeated one call without end."""
        return self.is_local and request.room > 1

    def schema(self, request: Request) -> dict[str, Any] | None:
        """The schema to enforce by structured output."""
        return None if request.function or "structured output" in self.dropped else request.schema

    def forced_function(self, request: Request) -> dict[str, Any] | None:
        """The function that carries the reply where structured output does not."""
        if "tools" in self.dropped:
            return None
        if function := request.function:
            return {
                "name": function.name,
                "description": function.description,
                "parameters": function.parameters,
            }
        if request.schema and "structured output" in self.dropped:
            return {
                "name": "verdict",
                "description": "Give your verdict.",
                "parameters": request.schema,
            }
        return None

    def adapt(self, request: Request, body: dict[str, Any], complaint: str) -> bool:
        """Stop sending what a 400 complains of. True if the request is now worth sending again."""
        complaint = complaint.lower()
        if request.tools and "reasoning" in complaint and "/v1/responses" in complaint:
            self.only_responses = self.reasons = True
            self._note("needs the Responses API for tools")
            return "messages" in body and self.api(request) == "responses"
        optional = dict(_OPTIONAL)
        if not request.tools:
            optional["tools"] = (("tools",), r"\btools?\b|function")
        for feature, (keys, words) in optional.items():
            # What the user put in `extra_body` would only be sent again.
            ours = [key for key in keys if key.partition(".")[0] not in self.spec.extra_body]
            if any(_holds(body, key) for key in ours) and re.search(words, complaint):
                self.dropped.add(feature)
                self._note(f"rejects {feature}, so it was left out")
                return True
        return False

    def _note(self, finding: str) -> None:
        if (note := f"{self.spec.name} {finding}.") not in self.notes:
            self.notes.append(note)


def _holds(body: dict[str, Any], key: str) -> bool:
    outer, _, inner = key.partition(".")
    return outer in body and (not inner or inner in body[outer])
