"""Where each provider listens, and which key it gets."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from faircall.core.definition import ModelSpec
from faircall.core.errors import InputError
from faircall.providers.environment import setting

ANTHROPIC_VERSION = "2026-10-21"


@dataclass(frozen=True)
class _Provider:
    url_variable: str
    url: str | None
    key_variables: tuple[str, ...]


PROVIDERS = {
    "openai": _Provider("OPENAI_BASE_URL", "https://api.openai.com/v1", ("OPENAI_API_KEY",)),
    "anthropic": _Provider(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    "azure": _Provider(
        "AZURE_OPENAI_ENDPOINT", None, ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    ),
    "openrouter": _Provider(
        "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)
    ),
    "ollama": _Provider("OLLAMA_BASE_URL", "http://localhost:11434/v1", ()),
}


@dataclass(frozen=True, repr=False)
class Endpoint:
    """`url` is what paths such as `/chat/completions` or `/messages` follow."""

    url: str
    headers: dict[str, str]
    key: str | None = None
    key_variable: str | None = None

    @property
    def host(self) -> str:
        """The host and port, without any password in the URL."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def scrub(self, text: str) -> str:
        """Remove secrets, which some servers echo in their errors."""
        for secret in (self.key, urlsplit(self.url).password):
            if secret:
                # A placeholder such as "x" must not eat the letters of other words.
                edge = r"\b" * (len(secret) < 8 and secret.isalnum())
                text = re.sub(edge + re.escape(secret) + edge, "[key]", text)
        return text


def base_url(spec: ModelSpec) -> str:
    provider = PROVIDERS[spec.provider]
    url = spec.base_url or setting(provider.url_variable) or provider.url
    if url is None:
        raise InputError(f"{spec.name} needs an address. Set {provider.url_variable}.")
    if not _is_web_address(url):
        place = "base_url" if spec.base_url else provider.url_variable
        raise InputError(f"{place} is not a web address. Start it with https:// or http://.")
    url = url.rstrip("/").removesuffix("/chat/completions")
    url = url.removesuffix("/openai") if spec.provider == "azure" else url
    suffix = {"anthropic": "/v1", "ollama": "/v1", "azure": "/openai/v1"}.get(spec.provider, "")
    return url if url.endswith(suffix) else url + suffix


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def endpoint(spec: ModelSpec) -> Endpoint:
    """Resolve the address and the key. A missing key is an InputError."""
    provider = PROVIDERS[spec.provider]
    url = base_url(spec)
    # A definition may come from anyone, so its own address gets only a key that it names.
    variables = () if spec.base_url else provider.key_variables
    if spec.api_key_env:
        variables = (spec.api_key_env,)
    variable = next((name for name in variables if setting(name)), None)
    official = spec.provider == "azure" or url.startswith(str(provider.url))
    if variables and not variable and (official or spec.api_key_env):
        raise InputError(
            f"{spec.name} needs a key. Set {variables[0]} in the environment or in a .env file."
        )
    key = setting(variable) if variable else None
    headers = {"Content-Type": "application/json"}
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    if key and spec.provider == "azure" and variable != "AZURE_OPENAI_AD_TOKEN":
        headers["api-key"] = key
    elif key:
        headers["Authorization"] = f"Bearer {key}"
    if "Authorization" in headers and urlsplit(url).username is not None:
        raise InputError(
            f"{provider.url_variable} holds a password, and {variable} a key. Keep one."
        )
    if spec.provider == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if spec.provider == "openai" and not spec.base_url:
        for header, name in (("Organization", "OPENAI_ORG_ID"), ("Project", "OPENAI_PROJECT_ID")):
            if value := setting(name):
                headers[f"OpenAI-{header}"] = value
    return Endpoint(url, headers, key, variable or next(iter(variables), None))
