"""Which parameters a model accepts: known from its name, or learned from its errors."""

import re
from typing import Any, Literal

from faircall.core.definition import ModelSpec
from faircall.core.messages import Request, Tool
from faircall.providers.errors import Complaint

Api = Literal["chat", "responses", "messages", "ollama"]

FEW_ALTERNATIVES = 5
"""The `top_logprobs` that every server takes, if it gives log-probabilities at all."""

_THINKING_ROOM = 4096
_MOST_TOKENS = 16_384

# An optional feature: the body's keys that carry it, and its names in an error that blames it.
_OPTIONAL = {
    "temperature": (("temperature",), "temperature"),
    "logprobs": (("logprobs", "include"), "logprobs|log probabilities|^include"),
    "prompt_cache_options": (("prompt_cache_options",), "prompt_cache"),
    "max_completion_tokens": (("max_completion_tokens",), "max_completion_tokens"),
    "reasoning_effort": (
        ("reasoning_effort", "reasoning", "output_config.effort", "think"),
        r"effort|'reasoning'|^reasoning$|think value|support thinking",
    ),
    "thinking": (("thinking",), "thinking"),
    "store": (("store",), r"\bstore\b"),
    "structured output": (
        ("response_format", "text", "output_config.format", "format"),
        r"response[_ ]format|json[_ ]schema|text\.format|output_config|structured output",
    ),
    "tool_choice": (("tool_choice",), "tool_choice"),
}
_REJECTS = re.compile(
    r"\b(not|no|cannot|must|only|unknown|invalid|extra|deprecated|requires?|greater)\b|n't"
    r"|\bun(supported|recogni[sz]ed|available|expected)"
)
# A limit on output that is too high is wrong under either of its names.
_TOO_MANY_TOKENS = re.compile(r"max_\w*tokens\W.*(too large|at most|less than|maximum)")
_MISTRAL = re.compile(r"(mis|mix|minis|codes|devs|magis|pix)tral")
_MISTRAL_TURNS = re.compile(r"^tool call ids? .* length (of )?9|role 'user' after role 'tool'")


class Dialect:
    """The parameters that the wire formats send. The defaults suit an OpenAI-compatible API."""

    unsupported: tuple[str, ...] = ()
    """The optional features that are never sent."""
    fills_tool_results = True
    """Whether a past tool call without a result gets a placeholder, as strict APIs demand."""
    can_skip_reasoning = chat_tools_forbid_reasoning = has_cache_breakpoints = False
    most_alternatives = 20
    is_ollama = False

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.notes: list[str] = []
        self.dropped = set(self.unsupported)
        if spec.output != "schema":
            self.dropped.add("structured output")
        if spec.output == "prompt":
            self.dropped.add("tools")
        self.mistral_turns = bool(_MISTRAL.search(spec.id.lower()))
        """Whether a call's id is nine letters or digits, and no user speaks after a result."""
        self.read_name(spec.id.lower())
        if spec.temperature is not None and not self.samples:
            self._note("takes no temperature, so it was left out")

    def read_name(self, name: str, *, reasons: bool = False) -> None:
        """Set what the model's name tells. Gateways serve the o-series under its own names."""
        self.reasons = reasons or bool(re.match(r"o\d", name))
        self.only_responses = self.reasons and bool(re.search("-(pro|healthcare|codex)", name))

    def api(self, request: Request) -> Api:
        if self.is_ollama:
            return "ollama"
        blocked = self.tools(request) and self.chat_tools_forbid_reasoning and self.effort != "none"
        return self.spec.api or ("responses" if self.only_responses or blocked else "chat")

    @property
    def effort(self) -> str | None:
        if "reasoning_effort" in self.dropped:
            return None
        return self.spec.reasoning_effort or ("none" if self.can_skip_reasoning else None)

    @property
    def samples(self) -> bool:
        """Whether temperature and log-probabilities are allowed."""
        return not self.reasons or self.effort == "none"

    @property
    def marks_cache(self) -> bool:
        return self.has_cache_breakpoints and "prompt_cache_options" not in self.dropped

    @property
    def cache_marker(self) -> dict[str, Any] | None:
        """What to add to the last text part of the prefix that all cases share."""
        return {"prompt_cache_breakpoint": {"mode": "explicit"}} if self.marks_cache else None

    def skips_thinking(self, request: Request) -> bool:
        return False

    def thinks(self, request: Request) -> bool:
        return self.effort != "none" and (self.reasons or self.effort is not None)

    def temperature(self, request: Request) -> float | None:
        if not self.samples or "temperature" in self.dropped:
            return None
        return request.temperature if self.spec.temperature is None else self.spec.temperature

    def alternatives(self, request: Request) -> int:
        allowed = self.samples and "logprobs" not in self.dropped
        return min(request.alternatives, self.most_alternatives) if allowed else 0

    def max_tokens(self, request: Request) -> int:
        usual = (512 if request.schema else 1024) + self.thinks(request) * _THINKING_ROOM
        first = self.spec.max_tokens or usual
        return max(first, min(first * request.room, _MOST_TOKENS))

    def extra_parameters(self, request: Request) -> dict[str, Any]:
        return {}

    def schema(self, request: Request) -> dict[str, Any] | None:
        """The schema to enforce by structured output."""
        return None if request.function or "structured output" in self.dropped else request.schema

    def tools(self, request: Request) -> tuple[Tool, ...]:
        """The tools under test, or the function that carries the reply where no schema does."""
        if request.tools or "tools" in self.dropped:
            return request.tools
        if request.schema and not request.function and "structured output" in self.dropped:
            return (Tool("verdict", "Give your verdict.", request.schema),)
        return (request.function,) if request.function else ()

    def forces_call(self, request: Request) -> bool:
        return not request.tools and "tool_choice" not in self.dropped

    def adapt(self, request: Request, body: dict[str, Any], complaint: Complaint) -> bool:
        """Stop sending what an error blames. True if the request is now worth sending again."""
        if request.tools and "reasoning" in complaint.words and "/v1/responses" in complaint.words:
            self.only_responses = self.reasons = True
            self._note("needs the Responses API for tools")
            return "messages" in body and self.api(request) == "responses"
        if _MISTRAL_TURNS.search(complaint.words):
            self.mistral_turns = True
            return True
        optional, blamed = dict(_OPTIONAL), _blamed(complaint, body)
        if not request.tools:
            optional["tools"] = (("tools",), r"\btools?\b|function")
        for feature, (keys, names) in optional.items():
            # What the user put in `extra_body` would only be sent again.
            ours = [key for key in keys if key.partition(".")[0] not in self.spec.extra_body]
            if not any(_holds(body, key) for key in ours) or not re.search(names, blamed):
                continue
            if feature == "logprobs" and body.get("top_logprobs", 0) > FEW_ALTERNATIVES:
                self.most_alternatives = FEW_ALTERNATIVES
            else:
                self.dropped.add(feature)
                self._note(f"rejects {feature}, so it was left out")
            return True
        return False

    def _note(self, finding: str) -> None:
        if (note := f"{self.spec.name} {finding}.") not in self.notes:
            self.notes.append(note)


def _blamed(complaint: Complaint, body: dict[str, Any]) -> str:
    """The parameter that an error names, or else those of its sentences that reject something."""
    if _TOO_MANY_TOKENS.search(complaint.words):
        return ""
    # Anthropic opens its message with the parameter.
    for parameter in (complaint.parameter, complaint.words.partition(": ")[0]):
        if re.split(r"[.\[]", parameter)[0] in body.keys() - {"model"}:
            return parameter
    return " ".join(filter(_REJECTS.search, re.split(r"\.\s", complaint.words)))


def _holds(body: dict[str, Any], key: str) -> bool:
    outer, _, inner = key.partition(".")
    return outer in body and (not inner or inner in body[outer])
