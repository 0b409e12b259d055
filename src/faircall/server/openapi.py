"""The OpenAPI document of one server."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import msgspec

from faircall.pipeline.decision import Decision
from faircall.server.replies import Result

_TEXT = {"type": "string"}
_TURNS = {"type": "array", "items": {"type": "object", "required": ["role"]}}
_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "object", "properties": {"message": _TEXT, "code": _TEXT}}},
}
_ERRORS = {
    "400": "The request is wrong, or holds something that cannot be checked.",
    "401": "The bearer token is missing or wrong.",
    "403": "The request came from a web page or another host, and no token is set.",
    "413": "The body is too large.",
    "503": "Too many requests are in flight.",
}


def document(decisions: Iterable[Decision], *, proxy: bool, token: bool) -> dict[str, Any]:
    (result,), schemas = msgspec.json.schema_components(
        [Result], ref_template="#/components/schemas/{name}"
    )
    schemas["Result"]["properties"]["status"]["enum"] = ["pass", "fail", "error"]
    paths: dict[str, Any] = {
        "/health": {"get": _get("Whether the server is up.") | {"security": []}},
        "/metrics": {"get": _get("Metrics for Prometheus.")},
    }
    for decision in decisions:
        inputs = {
            "type": "object",
            "properties": {
                "context": _TURNS,
                "tools": {"type": "array", "items": {"type": "object"}},
            }
            | dict.fromkeys(decision.inputs, _TEXT),
            "required": list(decision.inputs),
            "additionalProperties": False,
        }
        summary = f"Check a text with {decision.name}."
        paths[f"/v1/check/{quote(decision.name)}"] = _post(summary, inputs, result)
    if proxy:
        chat = {"type": "object", "properties": {"messages": _TURNS}, "required": ["messages"]}
        summary = "OpenAI's Chat Completions, guarded. A blocked choice ends with content_filter."
        paths["/v1/chat/completions"] = _post(summary, chat, {"type": "object"})
    return {
        "openapi": "3.1.0",
        "info": {"title": "faircall guards", "version": version("faircall")},
        "paths": paths,
        "security": [{"token": []}] if token else [],
        "components": {
            "schemas": schemas | {"Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _get(summary: str) -> dict[str, Any]:
    return {"summary": summary, "responses": {"200": {"description": summary}}}


def _post(summary: str, takes: dict[str, Any], gives: dict[str, Any]) -> dict[str, Any]:
    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    error = content({"$ref": "#/components/schemas/Error"})
    responses = {"200": {"description": "The result, whether allowed or not.", **content(gives)}}
    responses |= {code: {"description": meaning, **error} for code, meaning in _ERRORS.items()}
    body = {"required": True, **content(takes)}
    return {"post": {"summary": summary, "requestBody": body, "responses": responses}}
