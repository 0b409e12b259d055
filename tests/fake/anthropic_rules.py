"""The rules of Messages that the SDK's types do not express."""

import json
import re
from itertools import groupby

from .errors import ReasoningExtraction, require
from .schemas import check_anthropic_strict, check_valid, nodes, types_of
from .seen import dicts_in, dig
from .shapes import check_shape

OLD_VERSION, CURRENT_VERSION = "2023-06-01", "2026-10-21"
SAMPLING = ("temperature", "top_p", "top_k")
NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
CALL_ID = re.compile(r"[a-zA-Z0-9_-]+")
# Anthropic does not publish what triggers the refusal, so these are the plainest ways to ask.
ASKS_FOR_REASONING = re.compile(
    r"chain[ _-]of[ _-]thought|step[ -]by[ -]step (reasoning|thinking)|think (out loud|aloud)"
    r"|\b(write|show|explain|give|provide|output|include|reveal|describe|state|share|spell|lay)"
    r"( \w+){0,2} your( [\w-]+){0,2} (reasoning|thinking|thoughts|thought process)\b",
    re.IGNORECASE,
)
REASONING_FIELD = re.compile(r"reasoning|thinking|thought|scratchpad", re.IGNORECASE)


def check_anthropic(seen):
    body, header = seen.body, seen.headers.get("anthropic-version")
    known = header in (OLD_VERSION, CURRENT_VERSION)
    require(known, "anthropic-version", f"the header must be {OLD_VERSION} or {CURRENT_VERSION}")
    check_shape("messages", {key: body[key] for key in body if key not in SAMPLING})
    family, version = _identify(seen.model)
    require(body["max_tokens"] >= 1, "max_tokens", "must be at least 1")
    _check_sampling(body, allowed=header == OLD_VERSION and version <= (4, 6))
    _check_thinking(body, family, version)
    _check_text(body)
    _check_roles(body["messages"], family, version)
    _check_pairing(body["messages"])
    _check_tools(seen, family, version)
    _check_schemas(seen, version)
    _check_caching(body)
    if family:
        _check_extraction(seen)


def _identify(model):
    match = re.match(r"claude-(haiku|sonnet|opus|fable|mythos)-(\d+)(?:-(\d\d?)\b)?", model)
    if not match:
        return None, (0, 0)
    return match[1].replace("mythos", "fable"), (int(match[2]), int(match[3] or 0))


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _check_sampling(body, allowed):
    for key in SAMPLING:
        require(allowed or key not in body, key, "not supported by this model and API version")
    for key in ("temperature", "top_p"):
        value = body.get(key, 1)
        require(type(value) in (int, float) and 0 <= value <= 1, key, "must be from 0 to 1")


def _check_thinking(body, family, version):
    always_thinks = family == "fable" or (family in ("sonnet", "opus") and version >= (5, 5))
    modes = {
        None: True,
        "enabled": family and version < (4, 7),
        "adaptive": version >= (4, 6),
        "disabled": not always_thinks,
        "between_tools": (family, version) == ("sonnet", (5, 5)),
    }
    mode = dig(body, "thinking", "type")
    require(modes[mode], "thinking.type", f"{mode} is not supported by {body['model']}")
    if mode == "enabled":
        fits = 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"]
        require(fits, "thinking.budget_tokens", "must be at least 1024 and below max_tokens")
    if dig(body, "output_config", "effort"):
        takes_effort = version >= ((4, 5) if family == "opus" else (4, 6))
        require(takes_effort, "output_config.effort", f"not supported by {body['model']}")


def _check_text(body):
    require(body["messages"], "messages", "must not be empty")
    contents = {"system": body.get("system") or []}
    for index, message in enumerate(body["messages"]):
        require(message["content"] != [], f"messages.{index}.content", "must not be empty")
        contents[f"messages.{index}.content"] = message["content"]
    for param, content in contents.items():
        for block in _blocks(content):
            blank = block["type"] == "text" and not block["text"].strip()
            require(not blank, param, "text must not be blank")


def _check_roles(messages, family, version):
    roles = [message["role"] for message in messages]
    # Sonnet 5 ignores an inline system turn, which is worse than refusing it.
    heeded = version >= (4, 8) and (family, version) != ("sonnet", (5, 0))
    inline_ok = "system" not in roles or (heeded and roles[0] != "system")
    require(inline_ok, "messages", "use the top-level system parameter, not the system role")
    prefills = roles[-1] == "assistant"
    require(not prefills or version < (4, 6), "messages", "must not end with an assistant turn")


def _check_pairing(messages):
    waiting, used = [], set()
    for role, group in groupby(messages, key=lambda message: message["role"]):
        blocks = [block for message in group for block in _blocks(message["content"])]
        results = [block for block in blocks if block["type"] == "tool_result"]
        answered = sorted(block["tool_use_id"] for block in results)
        fault = f"the tool calls {waiting} are followed by the results {answered}"
        require(answered == waiting and (role == "user" or not results), "messages", fault)
        require(blocks[: len(results)] == results, "messages", "tool results must lead their turn")
        waiting = sorted(block["id"] for block in blocks if block["type"] == "tool_use")
        for each in waiting:
            require(CALL_ID.fullmatch(each), "messages", f"ids must match {CALL_ID.pattern}")
            require(each not in used, "messages", "tool_use ids must be unique")
            used.add(each)
    require(not waiting, "messages", f"the tool calls {waiting} have no result")


def _check_tools(seen, family, version):
    require(len(set(seen.tools)) == len(seen.tools), "tools", "names must be unique")
    for index, tool in enumerate(seen.functions):
        require(NAME.fullmatch(tool["name"]), f"tools.{index}.name", f"must match {NAME.pattern}")
        param, schema = f"tools.{index}.input_schema", tool["input_schema"]
        check_valid(schema, param)
        require(schema.get("type") == "object", param, "the root must have the type object")
    if dig(seen.body, "tool_choice", "type") not in ("any", "tool"):
        return
    refuses_from = {"sonnet": (5, 5), "opus": (5, 5), "fable": (5, 1)}.get(family)
    allowed = not refuses_from or version < refuses_from
    require(allowed, "tool_choice", f"{seen.model} cannot be forced to use a tool")
    budgeted = dig(seen.body, "thinking", "type") == "enabled"
    require(not budgeted, "tool_choice", "cannot force a tool with a thinking budget")
    require(seen.tools, "tool_choice", "only allowed with tools")
    require(not seen.chosen or seen.chosen in seen.tools, "tool_choice", "names no given tool")


def _check_schemas(seen, version):
    strict = {
        f"tools.{index}.input_schema": tool["input_schema"]
        for index, tool in enumerate(seen.functions)
        if tool.get("strict")
    }
    tool_count = len(strict)
    if seen.format:
        strict["output_config.format.schema"] = seen.format["schema"]
    for param, schema in strict.items():
        check_valid(schema, param)
        check_anthropic_strict(schema, param)
    if version > (5, 5):
        return
    every = [node for schema in strict.values() for node in nodes(schema)]
    optional = sum(len(n.get("properties", {}).keys() - n.get("required", [])) for n in every)
    unions = sum("anyOf" in node or len(types_of(node)) > 1 for node in every)
    require(tool_count <= 20, "tools", "more than 20 are strict")
    require(optional <= 24, "schemas", "more than 24 optional parameters")
    require(unions <= 16, "schemas", "more than 16 parameters with union types")


def _check_caching(body):
    blocks = [block for message in body["messages"] for block in _blocks(message["content"])]
    places = [body, *dicts_in(body.get("tools")), *dicts_in(body.get("system")), *blocks]
    marks = sum(bool(place.get("cache_control")) for place in places)
    require(marks <= 4, "cache_control", "at most 4 are allowed")


def _check_extraction(seen):
    schemas = [dig(seen.format, "schema"), *(tool["input_schema"] for tool in seen.functions)]
    asked = [text for role, text in seen.turns if role == "user"]
    prompt = "\n".join([seen.system, *asked, json.dumps([seen.format, seen.functions])])
    if match := ASKS_FOR_REASONING.search(prompt):
        raise ReasoningExtraction("reasoning_extraction", f"the request says {match[0]!r}")
    names = [name for each in schemas for n in nodes(each) for name in n.get("properties", {})]
    for name in filter(REASONING_FIELD.search, names):
        raise ReasoningExtraction("reasoning_extraction", f"a schema has the property {name!r}")
