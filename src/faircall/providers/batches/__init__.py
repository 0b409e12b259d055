"""The providers' batch APIs, behind one seam."""

from faircall.core.errors import InputError
from faircall.providers.batches.anthropic import AnthropicBatches
from faircall.providers.batches.api import BatchApi
from faircall.providers.batches.openai import OpenAIBatches
from faircall.providers.remote import RemoteModel


def batch_api(model: RemoteModel) -> BatchApi:
    if model.spec.provider == "openai":
        return OpenAIBatches(model)
    if model.spec.provider == "anthropic":
        return AnthropicBatches(model)
    raise no_batches(model.spec.name)


def no_batches(model: str) -> InputError:
    return InputError(f"{model} has no batch API. Batches need an openai/ or anthropic/ model.")
