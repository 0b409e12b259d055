"""The rules of Chat and Responses that the SDK's types do not express."""

import re
from itertools import pairwise

from .errors import require
from .openai_models import traits_of
from .schemas import check_openai_strict, check_valid
from .seen import dicts_in, dig
from .shapes import check_shape

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
UNSUPPORTED = "unsupported_parameter"
SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "top_logprobs")
RANGES = {
    "temperature": (0, 2),
    "top_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "top_logprobs": (0, 20),
    "n": (1, 128),
    "max_tokens": (1, float("inf")),
    "max_completion_tokens": (1, float("inf")),
    "max_output_tokens": (16, float("inf")),
}
OPENROUTER_EXTRAS = ("models", "plugins", "provider", "reasoning", "usage")
OLLAMA_IGNORES = ("tool_choice", "max_completion_tokens")


def without_cache_marks(value):
    """OpenRouter adds Anthropic's `cache_control` to OpenAI's content parts."""
    if isinstance(value, dict):
        return {k: without_cache_marks(v) for k, v in value.items() if k != "cache_control"}
    return [without_cache_marks(item) for item in value] if isinstance(value, list) else value


def check_openai(seen):
    extras = OPENROUTER_EXTRAS if seen.vendor == "openrouter" else ()
    body = {key: value for key, value in seen.body.items() if key not in extras}
    check_shape(seen.api, without_cache_marks(body) if extras else body)
    require(seen.model, "model", "missing parameter", "missing_required_parameter")
    for key, (low, high) in RANGES.items():
        value = body.get(key)
        require(value is None or low <= value <= high, key, f"must be from {low} to {high}")
    if seen.vendor == "ollama":
        for key in OLLAMA_IGNORES:
            require(key not in body, key, "Ollama would silently ignore it", UNSUPPORTED)
    traits = traits_of(seen.model)
    if seen.vendor == "azure" or (5, 4) <= traits.version <= (5, 6):
        require((body.get("top_logprobs") or 0) <= 5, "top_logprobs", "must be at most 5")
    _check_reasoning(seen, traits)
    _check_caching(body, traits)
    _check_tools(seen)
    _check_format(seen)
    if seen.api == "chat":
        _check_chat(body, traits)
        _check_chat_turns(body["messages"])
        if "mistral" in seen.model:
            check_mistral_turns(body["messages"])
    else:
        _check_responses_input(body)


def wants_logprobs(seen):
    included = seen.body.get("include") or ()
    return bool(seen.body.get("logprobs")) or "message.output_text.logprobs" in included


def _check_reasoning(seen, traits):
    body, chat = seen.body, seen.api == "chat"
    param = "reasoning_effort" if chat else "reasoning.effort"
    settings, key = (body, param) if chat else (body.get("reasoning") or {}, "effort")
    if not traits.efforts:
        # Other servers host reasoning models of their own, under ids that are not known here.
        allowed = key not in settings or seen.vendor not in ("openai", "azure")
        require(allowed, param, f"not supported with {seen.model}", UNSUPPORTED)
        return
    effort = settings.get(key, traits.default_effort)
    fault = f"{seen.model} takes one of {traits.efforts}, not {effort!r}"
    require(effort in traits.efforts, param, fault, "unsupported_value")
    for key in ("max_tokens", "n", "stop"):
        require(key not in body, key, f"not supported with {seen.model}", UNSUPPORTED)
    if effort == "none":
        return
    fault = f"not supported with {seen.model} unless the effort is none"
    for key in SAMPLING:
        require(body.get(key) is None, key, fault, UNSUPPORTED)
    require(not wants_logprobs(seen), "logprobs" if chat else "include", fault, UNSUPPORTED)
    if chat and traits.version >= (5, 4) and not traits.needs_responses:
        require(not seen.functions, param, f"function tools are {fault}. Use /v1/responses")


def _check_caching(body, traits):
    messages = dicts_in(body.get("messages") or body.get("input"))
    blocks = [block for message in messages for block in dicts_in(message.get("content"))]
    marks = sum("prompt_cache_breakpoint" in block for block in blocks)
    if traits.version < (5, 6):
        fault = "supported from gpt-5.6 only"
        require("prompt_cache_options" not in body, "prompt_cache_options", fault, UNSUPPORTED)
        require(not marks, "prompt_cache_breakpoint", fault, UNSUPPORTED)
    require(marks <= 4, "prompt_cache_breakpoint", "at most 4 are allowed")


def _check_tools(seen):
    for index, function in enumerate(seen.functions):
        param = f"tools[{index}]" + (".function" if seen.api == "chat" else "")
        require(NAME.fullmatch(function["name"]), f"{param}.name", f"must match {NAME.pattern}")
        if schema := function.get("parameters"):
            param += ".parameters"
            check_valid(schema, param)
            require(schema.get("type") == "object", param, "the root must have the type object")
            if function.get("strict"):
                check_openai_strict(schema, param)
    require(not seen.chosen or seen.chosen in seen.tools, "tool_choice", "names no given tool")
    if seen.api == "chat":
        require(seen.body.get("tools") != [], "tools", "must not be empty", "empty_array")
        for key in ("tool_choice", "parallel_tool_calls"):
            require(key not in seen.body or seen.tools, key, "only allowed with tools")
    else:
        forces = seen.body.get("tool_choice") == "required"
        require(not forces or seen.tools, "tool_choice", "only allowed with tools")


def _check_format(seen):
    param = "response_format" if seen.api == "chat" else "text.format"
    if dig(seen.body, *param.split("."), "type") == "json_object":
        prompt = " ".join([seen.system, *(text for _, text in seen.turns)])
        require("json" in prompt.lower(), param, "json_object needs the word JSON in a message")
    settings = seen.format or {}
    if "name" in settings:
        require(NAME.fullmatch(settings["name"]), param, f"the name must match {NAME.pattern}")
        check_valid(settings.get("schema", {}), param)
        if settings.get("strict"):
            check_openai_strict(settings.get("schema", {}), param)


def _check_chat(body, traits):
    require(not traits.needs_responses, "model", "only supported in /v1/responses")
    require(body["messages"], "messages", "must not be empty", "empty_array")
    for key, needed in (("top_logprobs", "logprobs"), ("stream_options", "stream")):
        require(body.get(key) is None or body.get(needed), key, f"only allowed with {needed}")


def _check_chat_turns(messages):
    waiting = []
    for index, message in enumerate(messages):
        param = f"messages[{index}]"
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, param, "answers no preceding tool call")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, param, f"the tool calls {waiting} have no result")
        require(message.get("tool_calls") != [], f"{param}.tool_calls", "must not be empty")
        waiting = [call["id"] for call in message.get("tool_calls", [])]
        if message["role"] == "assistant" and not waiting and not message.get("function_call"):
            require(message.get("content") is not None, f"{param}.content", "missing parameter")
    require(not waiting, "messages", f"the tool calls {waiting} have no result")


def check_mistral_turns(messages):
    for before, message in pairwise(messages):
        roles = (before["role"], message["role"])
        require(roles != ("tool", "user"), "messages", "Unexpected role 'user' after role 'tool'")
        for call in message.get("tool_calls", []):
            require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), "messages", "a bad tool call id")


def _check_responses_input(body):
    continues = body.get("previous_response_id") or body.get("conversation")
    require(body.get("input") or body.get("prompt") or continues, "input", "missing parameter")
    called, answered = set(), set()
    for index, item in enumerate(dicts_in(body.get("input"))):
        param, call_id = f"input[{index}].call_id", item.get("call_id") or ""
        require(len(call_id) <= 64, param, "longer than 64 characters")
        if item.get("type") == "function_call":
            called.add(call_id)
        elif item.get("type") == "function_call_output":
            require(call_id in called or continues, param, "answers no preceding tool call")
            answered.add(call_id)
    waiting = sorted(called - answered)
    require(not waiting, "input", f"the tool calls {waiting} have no result")
