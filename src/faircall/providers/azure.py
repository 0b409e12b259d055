"""Azure OpenAI, where a model's name is that of a deployment."""

from faircall.providers.base import Provider
from faircall.providers.dialect import FEW_ALTERNATIVES
from faircall.providers.openai import GptDialect


class _Dialect(GptDialect):
    most_alternatives = FEW_ALTERNATIVES


class Azure(Provider):
    url_variable, url_suffix = "AZURE_OPENAI_ENDPOINT", "/openai/v1"
    key_variables = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    error_codes = {"ResponsibleAIPolicyViolation": "refusal", "DeploymentNotFound": "unknown_model"}
    dialect = _Dialect

    def headers(self, key: str | None, variable: str | None) -> dict[str, str]:
        is_api_key = variable != "AZURE_OPENAI_AD_TOKEN"
        return {"api-key": key} if key and is_api_key else super().headers(key, variable)
