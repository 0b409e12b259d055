"""Costs in US dollars, from the price list that genai-prices ships. Unknown is None, never 0."""

from functools import lru_cache

from faircall.core.chat import Usage
from faircall.core.definition import ModelSpec


def price(spec: ModelSpec, usage: Usage, *, batch: bool = False) -> float | None:
    if spec.provider in ("local", "ollama") and not spec.id.endswith("cloud"):
        return 0.0
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return _price(spec.provider, spec.id, usage, batch)


@lru_cache(maxsize=8192)
def _price(provider: str, model: str, usage: Usage, batch: bool) -> float | None:
    import genai_prices

    try:
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        context = {"processing": "batch"} if batch else None
        found = genai_prices.calc_price(tokens, model, provider_id=provider, price_context=context)
    except (LookupError, ValueError):
        return None
    return float(found.total_price)
