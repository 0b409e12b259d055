"""Ollama, through its OpenAI-compatible API."""

from faircall.core.messages import Usage
from faircall.providers.base import Provider
from faircall.providers.dialect import Dialect


class _Dialect(Dialect):
    unsupported = ("max_completion_tokens", "tool_choice")


class Ollama(Provider):
    url_variable, default_url, url_suffix = "OLLAMA_BASE_URL", "http://localhost:11434/v1", "/v1"
    dialect = _Dialect
    start_concurrency, is_slow, input_bytes = 4, True, 3_000

    def price(self, usage: Usage, *, batch: bool = False) -> float | None:
        return super().price(usage, batch=batch) if self.spec.id.endswith("cloud") else 0.0
