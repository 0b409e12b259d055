"""Errors in each vendor's format: what kind they are, and what they must not change."""

import json

import pytest

import faircall
from tests.fake import Answer
from tests.numbered import cases, number, rightly
from tests.samples import JUDGE

AT_ONCE = {"Retry-After": 0}
ECHO = "temperature is not supported; insufficient_quota, model_not_found, context length"


def error(status, message="It failed.", **fields):
    return Answer(status=status, raw={"error": {"message": message, **fields}}, headers=AT_ONCE)


def bare(status, body):
    return Answer(status=status, raw=body if isinstance(body, str) else json.dumps(body))


def evaluate(count=4):
    return faircall.evaluate(faircall.load(JUDGE), cases(count), concurrency=1)


CONTEXT = "The maximum context length is 8192 tokens. You cannot fit 90 more for response_format."
ABOUT_ONE_CASE = [
    ("too_long", error(400, CONTEXT, code="context_length_exceeded", param="messages")),
    ("too_long", bare(400, {"object": "error", "message": CONTEXT, "code": 400})),
    ("too_long", error(400, "prompt is too long: 9 tokens > 8 maximum")),
    ("too_long", error(400, "Provider returned error", metadata={"raw": json.dumps(CONTEXT)})),
    ("too_long", error(400, "Invalid input: this model's maximum prompt length is 8.")),
    ("too_long", bare(422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 8."})),
    ("too_long", error(200, code="context_length_exceeded")),
    ("too_long", error(413, code="rate_limit_exceeded")),
    ("unreadable", error(400, code="json_validate_failed", failed_generation=ECHO)),
    ("unreadable", error(400, ECHO, code="tool_use_failed")),
    ("refusal", error(403, code=403, metadata={"patterns": [ECHO]})),
    ("refusal", error(403, code=403, metadata={"reasons": ["hate"], "flagged_input": ECHO})),
    ("refusal", error(403, "Request blocked: a guardrail matched")),
    ("refusal", error(400, param="prompt", innererror={"code": "content_filter"})),
    ("rejected", error(400, failed_generation=ECHO)),
    ("rejected", error(400, f"Cannot parse '{ECHO}'")),
    ("rejected", error(400, f"Cannot parse the model's output: {ECHO}")),
    ("rejected", error(400, f"Cannot parse {json.dumps({'reason': ECHO})}")),
    ("rejected", error(400, "Invalid text near the word temperature", param="messages[1].content")),
    ("rejected", error(400, "messages.0.content: invalid text near the word temperature")),
    ("rejected", error(400, "max_completion_tokens is too large", param="max_completion_tokens")),
    (
        "rejected",
        bare(422, {"detail": [{"loc": ["body", "messages"], "msg": "No", "input": ECHO}]}),
    ),
    ("server", error(500, ECHO)),
]


@pytest.mark.parametrize(("kind", "answer"), ABOUT_ONE_CASE)
def test_an_error_about_one_case_changes_nothing_for_the_others(provider, kind, answer):
    provider.respond(lambda seen: rightly(seen) if number(seen.text) else answer)
    run = evaluate()
    assert ([trial.error.kind for trial in run.errors], run.exact_match_count) == ([kind], 3)
    assert provider.requests[-1].body.keys() == provider.requests[0].body.keys()


def test_a_403_after_the_key_has_worked_is_about_that_case(provider):
    firewall = bare(403, "<html>Access denied</html>")
    provider.respond(lambda seen: firewall if number(seen.text) == 1 else rightly(seen))
    assert [trial.error.kind for trial in evaluate().errors] == ["rejected"]


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("auth", bare(400, [{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}])),
        ("auth", bare(400, [{"error": {"code": 400, "message": "API key not valid."}}])),
        ("auth", bare(400, {"error": "Incorrect API key provided: xa***"})),
        ("auth", bare(403, {"detail": "Not authenticated"})),
        ("billing", error(402, metadata={"limit_source": "openrouter_credits"})),
        ("billing", error(403, "Key limit exceeded.")),
        ("billing", error(400, "Your credit balance is too low to use the API.")),
        ("billing", error(429, details={"error_code": "enforced_spend_limit_reached"})),
        ("billing", error(429, code="organization_usage_limit_exceeded")),
        ("unknown_model", error(400, "a/b is not a valid model ID")),
        ("unknown_model", error(400, code="model_decommissioned")),
    ],
)
def test_an_error_about_every_case_stops_the_run(provider, kind, answer):
    provider.script(answer)
    assert (evaluate().errors[0].error.kind, len(provider.requests)) == (kind, 1)


@pytest.mark.parametrize(
    "answer",
    [
        error(402, code=402, metadata={"limit_source": "openrouter_in_flight_budget"}),
        error(400, code="json_validate_failed"),
    ],
)
def test_an_error_that_passes_is_tried_again(provider, answer):
    provider.respond(lambda seen: rightly(seen) if len(provider.requests) > 1 else answer)
    assert (evaluate(2).exact_match_count, len(provider.requests)) == (2, 3)


UPSTREAM = {"error": {"message": "Unsupported value: 'temperature' does not take 0."}}


@pytest.mark.parametrize(
    ("key", "answer"),
    [
        ("logprobs", error(403, "You are not allowed to request logprobs from this model")),
        ("logprobs", bare(400, [{"error": {"message": "Logprobs is not enabled for this model"}}])),
        ("logprobs", bare(422, {"message": {"detail": [{"loc": ["body", "logprobs"]}]}})),
        ("logprobs", error(400, "[{'type': 'extra_forbidden', 'loc': ('body', 'logprobs')}]")),
        ("logprobs", error(400, 'Invalid payload. Unknown name "logprobs": Cannot find field.')),
        ("temperature", error(400, "`temperature` is deprecated for this model.")),
        ("temperature", error(400, "Provider error", metadata={"raw": json.dumps(UPSTREAM)})),
        ("temperature", error(400, f"BadRequestError: Error code: 400 - {UPSTREAM}")),
        ("response_format", error(400, "This response_format type is unavailable now")),
    ],
)
def test_only_the_parameter_that_an_error_blames_is_dropped(provider, key, answer):
    provider.respond(lambda seen: answer if key in seen.body else rightly(seen))
    assert (evaluate().exact_match_count, len(provider.requests)) == (4, 5)
    first, last = provider.requests[0].body, provider.requests[-1].body
    assert first.keys() - last.keys() - {"top_logprobs"} == {key}
