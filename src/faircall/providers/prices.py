"""Costs in US dollars, from the price list that genai-prices ships. Unknown is None, never 0."""

import os
import site
import time
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec

from faircall.core.case import content_hash
from faircall.core.definition import ModelSpec
from faircall.core.messages import Usage
from faircall.providers.environment import cache_folder

TIER_KEYS = ("service_tier", "speed")
"""The parameters of a request, repeated in its reply, that select other prices."""

_Context = tuple[tuple[str, str], ...]


class _Tier(NamedTuple):
    """Prices for a prompt of more than `above` tokens. The last two are on top of `input`."""

    above: int
    call: float
    input: float
    output: float
    cached: float
    cache_write: float


def list_price(spec: ModelSpec, usage: Usage, context: dict[str, str]) -> float | None:
    """`context` selects among a model's prices, as `price_context` does in genai-prices."""
    sent, written = usage.input_tokens, usage.output_tokens
    read, kept = usage.cached_tokens, usage.cache_write_tokens
    if sent is None or written is None or min(written, read, kept, sent - read - kept) < 0:
        return None
    if max(sent, written) > 10**12:
        return None
    for tier in _tiers(spec.provider, spec.id, tuple(context.items()), int(time.time() // 86_400)):
        if sent > tier.above or not tier.above:
            cached = read * tier.cached + kept * tier.cache_write
            return round(tier.call + sent * tier.input + written * tier.output + cached, 14)
    return None


@lru_cache(maxsize=256)
def _tiers(provider: str, model: str, context: _Context, day: int) -> list[_Tier]:
    """Dearest first. Kept on disk for the day: loading the list takes longer than all the rest
    of starting up, and pricing a call through it longer than making the call."""
    # An upgrade touches site-packages. Asking for the package's version would slow start-up.
    folders = filter(os.path.isdir, (*site.getsitepackages(), site.getusersitepackages()))
    version = content_hash((day, [os.stat(folder).st_mtime_ns for folder in folders]))
    name = f"price-{content_hash((provider, model, context))}.json"
    with suppress(OSError, RuntimeError, ValueError, KeyError):
        text = (cache_folder() / name).read_bytes()
        return msgspec.json.decode(text, type=dict[str, list[_Tier]])[version]
    tiers = _listed(provider, model, dict(context))
    with suppress(OSError, RuntimeError):
        (cache_folder() / name).write_bytes(msgspec.json.encode({version: tiers}))
    return tiers


def _listed(provider: str, model: str, context: dict[str, str]) -> list[_Tier]:
    import genai_prices
    from genai_prices.types import PriceCalculation, TieredPrices

    def quote(sent: int, **more: int) -> PriceCalculation:
        usage = genai_prices.Usage(**{"input_tokens": sent, "output_tokens": 0, **more})
        return genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)

    def tier(above: int) -> _Tier:
        # Within a tier the price is linear, so one more token of each kind shows its rate.
        sent = above + 1
        base = quote(sent).total_price
        each = quote(sent + 1).total_price - base
        kinds = ("output_tokens", "cache_read_tokens", "cache_write_tokens")
        others = (float(quote(sent, **{kind: 1}).total_price - base) for kind in kinds)
        return _Tier(above, float(base - sent * each), float(each), *others)

    try:
        listed = quote(1).model_price
        rates = (
            listed.input_mtok,
            listed.output_mtok,
            listed.cache_read_mtok,
            listed.cache_write_mtok,
        )
        tiered = [rate for rate in rates if isinstance(rate, TieredPrices)]
        starts = {0, *(step.start for prices in tiered for step in prices.tiers)}
        return [tier(above) for above in sorted(starts, reverse=True)]
    except (LookupError, ValueError):
        return []
