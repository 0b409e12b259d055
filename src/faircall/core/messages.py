"""What goes to a chat model and what comes back, in no provider's format."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field

Need = Literal["all", "gist", "calls", "outcome"]
"""What will be read of a reply: all of it, the calls and the start of any text, the calls alone,
or only whether there is a call. A slow model may stop as soon as that is known."""

Ending = Literal["done", "length", "refusal"]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    name: str
    arguments: dict[str, Any] = {}


class Message(Struct, frozen=True, omit_defaults=True):
    """One turn. The "tool" turns after an assistant's turn answer its calls, in order."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()


class Tool(Struct, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`system`, `tools` and `examples` are the same for every case, so providers can cache them."""

    system: str = ""
    examples: tuple[Message, ...] = ()
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    schema: dict[str, Any] | None = None
    function: Tool | None = None
    """A function to force, in place of structured output."""
    alternatives: int = 0
    """How many alternatives to each token are wanted, where the model gives them."""
    temperature: float | None = None
    """A wish: it is left out where the model would reject it."""
    room: int = 1
    """A multiple of the usual limit on output tokens."""
    need: Need = "all"


class Usage(Struct, frozen=True, omit_defaults=True):
    """Token counts as the provider reports them; `cost` is in US dollars, None where unknown."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    @classmethod
    def total(cls, parts: "Sequence[Usage]") -> "Usage":
        """The sum of several calls. Its cost is unknown if that of any call is."""
        sent = [part.input_tokens for part in parts if part.input_tokens is not None]
        received = [part.output_tokens for part in parts if part.output_tokens is not None]
        costs = [part.cost for part in parts if part.cost is not None]
        return cls(
            sum(sent) if sent else None,
            sum(received) if received else None,
            sum(part.cached_tokens for part in parts),
            sum(part.cache_write_tokens for part in parts),
            sum(costs, 0.0) if len(costs) == len(parts) else None,
        )


class Alternative(Struct, gc=False):
    token: str
    logprob: float | None = None


class Token(Struct, gc=False):
    token: str
    logprob: float | None = None
    top_logprobs: list[Alternative] | None = None


class Reply(Struct, kw_only=True):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    ending: Ending = "done"
    tokens: list[Token] | None = None
    usage: Usage = Usage()
    latency: float = 0.0
    model_version: str | None = None
    """The model that the reply names, such as the dated snapshot behind an alias."""
    tier: dict[str, str] = {}
    """What the reply says of how it is billed, such as its `service_tier`."""
