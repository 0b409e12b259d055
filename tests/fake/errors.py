"""A broken rule, and each provider's error body."""

from http.client import responses

ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
OPENAI_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class Violation(Exception):
    """The request breaks a provider's contract at the parameter `param`."""

    def __init__(self, param, fault, code="invalid_value"):
        super().__init__(f"{param}: {fault}")
        self.param = param
        self.code = code


class ReasoningExtraction(Violation):
    """The one violation that is answered with a refusal, status 200, instead of an error."""


def require(condition, param, fault, code="invalid_value"):
    if not condition:
        raise Violation(param, fault, code)


def parameter_error(seen, param, message, code):
    """The error fields that blame a parameter. Only OpenAI and Azure name it in a field."""
    if seen.vendor in ("anthropic", "openrouter"):
        return {"message": message}
    return {"message": message, "param": param, "code": code}


def error_body(seen, status, fields):
    message = responses.get(status, "Overloaded")
    if seen.api == "ollama":
        return {"error": fields.get("message", message)}
    if seen.vendor == "anthropic":
        kind = ANTHROPIC_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        error = {"type": kind, "message": message, **fields}
        return {"type": "error", "error": error, "request_id": "req_fake"}
    if seen.vendor == "openrouter":
        return {"error": {"code": status, "message": message, **fields}}
    kind = "invalid_request_error" if status < 500 else "server_error"
    # A test's own type, such as insufficient_quota, must not come with a code that contradicts it.
    code = None if "type" in fields else OPENAI_CODES.get(status)
    error = {"message": message, "type": "requests" if status == 429 else kind}
    return {"error": {**error, "param": None, "code": code, **fields}}
