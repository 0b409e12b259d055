"""Chat models behind HTTP: one module a provider, wire formats, retries and rate limiting."""
