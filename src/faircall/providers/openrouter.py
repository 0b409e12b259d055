"""OpenRouter, a gateway to many vendors' models."""

from typing import Any

from faircall.providers.base import Provider
from faircall.providers.dialect import Dialect


class _Dialect(Dialect):
    unsupported = ("max_completion_tokens",)

    @property
    def cache_marker(self) -> dict[str, Any] | None:
        is_claude = self.spec.id.startswith("anthropic/")
        return {"cache_control": {"type": "ephemeral"}} if is_claude else None


class OpenRouter(Provider):
    url_variable, default_url = "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"
    key_variables = ("OPENROUTER_API_KEY",)
    dialect = _Dialect
