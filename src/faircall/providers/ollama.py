"""Ollama. Its address ends in `/v1`, for the proxy; decisions use its own API beside that."""

from collections.abc import Mapping

from faircall.core.messages import Usage
from faircall.providers.base import Provider
from faircall.providers.dialect import Dialect


class _Dialect(Dialect):
    is_ollama = True


class Ollama(Provider):
    url_variable, default_url, url_suffix = "OLLAMA_BASE_URL", "http://localhost:11434/v1", "/v1"
    dialect = _Dialect
    start_concurrency, is_slow = 4, True

    def price(
        self, usage: Usage, *, batch: bool = False, tier: Mapping[str, str] | None = None
    ) -> float | None:
        is_hosted = self.spec.id.endswith("cloud")
        return super().price(usage, batch=batch, tier=tier) if is_hosted else 0.0
