from faircall.providers.anthropic import Anthropic
from faircall.providers.openai import OpenAI
from faircall.providers.rate import Quota, scarce_quota


def test_each_provider_reads_its_own_rate_limit_headers():
    values = {"remaining": "300", "limit": "6000", "reset": "1m30s"}
    claude = {f"anthropic-ratelimit-input-tokens-{name}": x for name, x in values.items()}
    gpt = {f"x-ratelimit-{name}-tokens": x for name, x in values.items()}

    def quota(headers, provider):
        return scarce_quota(headers, provider.quota_headers, sent=100, received=50, below=10)

    assert quota(claude, Anthropic) == Quota(remaining=3, limit=60, reset=90)
    assert quota(gpt, OpenAI) == Quota(remaining=2, limit=40, reset=90)
    assert quota(claude, OpenAI) is None
