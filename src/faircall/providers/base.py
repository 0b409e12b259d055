"""The base class of providers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit, urlunsplit

from faircall.core.definition import ModelSpec
from faircall.core.errors import InputError
from faircall.core.messages import Usage
from faircall.providers.dialect import Dialect
from faircall.providers.environment import setting
from faircall.providers.errors import ProviderError
from faircall.providers.prices import TIER_KEYS, list_price

if TYPE_CHECKING:
    from faircall.providers.batches import BatchApi


@dataclass(frozen=True, repr=False)
class Endpoint:
    """`url` is the API's base address. It may have a query, so join paths to it with `at`."""

    url: str
    headers: dict[str, str]
    key: str | None = None
    key_variable: str | None = None

    def at(self, path: str, *, versioned: bool = True) -> str:
        """The address of `path`, such as `/chat/completions`, with the queries of both.

        A path that is not `versioned` lies beside a final `/v1`, and not under it.
        """
        base, (path, _, query) = urlsplit(self.url), path.partition("?")
        root = base.path if versioned else base.path.removesuffix("/v1")
        query = "&".join(filter(None, (base.query, query)))
        return urlunsplit(base._replace(path=root + path, query=query))

    @property
    def host(self) -> str:
        """The host and port, without any password in the URL."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def scrub(self, text: str) -> str:
        """Remove secrets, which some servers echo in their errors."""
        parts = urlsplit(self.url)
        for secret in (self.key, parts.password, parts.query):
            if secret:
                # A placeholder such as "x" must not eat the letters of other words.
                edge = r"\b" * (len(secret) < 8 and secret.isalnum())
                text = re.sub(edge + re.escape(secret) + edge, "[key]", text)
        return text


class Provider:
    """How to reach the model `spec`. The defaults suit an OpenAI-compatible API."""

    url_variable = "base_url"
    default_url: str | None = None
    url_suffix = ""
    key_variables: tuple[str, ...] = ()
    error_codes: Mapping[str, str] = {}
    """This provider's own codes for errors that no retry cures, each with its error kind."""
    quota_headers = {f"x-ratelimit-{{}}-{u}": u for u in ("requests", "tokens", "project-tokens")}
    """Rate-limit headers, with {} for "remaining", "limit" or "reset", and what each counts."""
    dialect: type[Dialect] = Dialect
    batches: "type[BatchApi] | None" = None
    start_concurrency = 128
    is_slow = False
    """Whether even a model that is not reasoning may need minutes."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def base_url(self) -> str:
        url = self.spec.base_url or setting(self.url_variable) or self.default_url
        if url is None:
            raise InputError(f"{self.spec.name} needs an address. Set {self.url_variable}.")
        if not _is_web_address(url):
            place = "base_url" if self.spec.base_url else self.url_variable
            raise InputError(f"{place} is not a web address. Start it with https:// or http://.")
        url, mark, query = url.partition("#")[0].partition("?")
        url = url.rstrip("/").removesuffix("/chat/completions")
        # The address of one of Azure's deployments is complete as it is.
        if not url.endswith(self.url_suffix) and "/openai/deployments/" not in url:
            url = url.removesuffix(self.url_suffix.rpartition("/")[0]) + self.url_suffix
        return url + mark + query

    def endpoint(self) -> Endpoint:
        """Resolve the address and the key. A missing key is an InputError."""
        spec, url = self.spec, self.base_url()
        # A definition may come from anyone, so its own address gets only a key that it names.
        variables = () if spec.base_url else self.key_variables
        variables = (spec.api_key_env,) if spec.api_key_env else variables
        variable = next((name for name in variables if setting(name)), None)
        if (
            variables
            and not variable
            and (spec.api_key_env or url.startswith(self.default_url or ""))
        ):
            raise InputError(
                f"{spec.name} needs a key. Set {variables[0]} in the environment or in a .env file."
            )
        key = setting(variable) if variable else None
        if key and not (key.isascii() and key.isprintable()):
            raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
        headers = {"Content-Type": "application/json"} | self.headers(key, variable)
        if "Authorization" in headers and urlsplit(url).username is not None:
            raise InputError(
                f"{self.url_variable} holds a password, and {variable} a key. Keep one."
            )
        return Endpoint(url, headers, key, variable or next(iter(variables), None))

    def headers(self, key: str | None, variable: str | None) -> dict[str, str]:
        """The headers of every request, given the key and the variable that held it."""
        return {"Authorization": f"Bearer {key}"} if key else {}

    def reclassify(self, error: ProviderError) -> ProviderError:
        """Correct the general classification of an error by this provider's own codes."""
        for code in self.error_codes.keys() & error.complaint.codes:
            error.kind, error.retry = self.error_codes[code], False
        return error

    def price(
        self, usage: Usage, *, batch: bool = False, tier: Mapping[str, str] | None = None
    ) -> float | None:
        """The cost in US dollars. `tier` is the one that a reply names, which outranks the one
        that the model's `extra_body` asks for."""
        asked = self.spec.extra_body
        context = {key: str(asked[key]) for key in TIER_KEYS if key in asked} | dict(tier or {})
        return list_price(self.spec, usage, {"processing": "batch"} if batch else context)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
