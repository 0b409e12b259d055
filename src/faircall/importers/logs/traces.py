"""Langfuse traces and OpenTelemetry GenAI spans and events."""

import json
from collections.abc import Iterator
from typing import Any

from faircall.core.case import content_hash
from faircall.core.errors import InputError
from faircall.importers.logs.chat import Chat, seconds_between, when
from faircall.importers.values import embedded, first, objects

OTEL_INPUT = "gen_ai.input.messages"
_OTEL_CONTENT = (OTEL_INPUT, "gen_ai.output.messages", "gen_ai.system_instructions")
_OTEL_USED = (*_OTEL_CONTENT, "gen_ai.tool.definitions", "gen_ai.conversation.id")
_OTLP = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_LANGFUSE_KEPT = ["name", "environment", "release", "version", "tags", "userId", "user_id"]
_LANGFUSE_KEPT += ["traceId", "trace_id", "promptName", "prompt_name", "level"]
_QUESTIONS = ("messages", "input", "query", "question", "message", "prompt", "text")


def langfuse_trace(record: dict[str, Any]) -> list[Chat]:
    """A chat for each generation; without any, one from the trace's own input and output."""
    trace = record.get("trace") or record
    observations = [*_steps(objects(record.get("observations")) or trace.get("observations"))]
    observations.sort(key=lambda each: str(first(each, "startTime", "start_time")))
    if any(map(_is_generation, observations)):
        return [chat for each in observations for chat in langfuse_observation(each, trace)]
    if not trace.get("input"):
        return []
    calls = [each for each in observations if each.get("type") == "TOOL"]
    chat = _langfuse_chat(trace, trace, calls)
    chat.time, chat.lag = when(trace.get("timestamp")), first(trace, "latency")
    return [chat]


def _steps(observations: Any) -> Iterator[dict[str, Any]]:
    for each in objects(observations):
        yield each
        yield from _steps(each.get("children"))


def _is_generation(step: dict[str, Any]) -> bool:
    return step.get("type") == "GENERATION" and bool(step.get("input"))


def langfuse_observation(step: dict[str, Any], trace: dict[str, Any]) -> list[Chat]:
    """A generation's chat. A tool's step gives a chat that holds only its call."""
    trace_id = first(step, "traceId", "trace_id") or first(trace, "id") or content_hash(trace)
    if step.get("type") == "TOOL" and step.get("name"):
        parent = first(step, "parentObservationId", "parent_observation_id")
        chat = Chat(step=(str(trace_id), str(parent)))
        chat.call(str(step["name"]), _unpacked(step.get("input")))
        return [chat]
    if not _is_generation(step):
        return []
    chat = _langfuse_chat(step, trace, [])
    chat.step = (str(trace_id), str(step.get("id")))
    chat.time = when(first(step, "startTime", "start_time"))
    chat.lag = seconds_between(chat.time, when(first(step, "endTime", "end_time")))
    chat.model = first(step, "model", "providedModelName", "provided_model_name")
    return [chat]


def _langfuse_chat(step: dict[str, Any], trace: dict[str, Any], calls: list[Any]) -> Chat:
    chat = Chat(is_call=True, id=first(trace, "sessionId", "session_id"))
    given, output = _unpacked(step["input"]), _unpacked(step.get("output"))
    chat.tools = first(given, "tools") or first(output, "tools")
    if isinstance(given, dict) and "role" not in given:
        given = first(given, *_QUESTIONS) or json.dumps(given, ensure_ascii=False)
    chat.add(given, "user")
    for call in calls:
        item = {"type": "function_call", "name": call.get("name"), "input": call.get("input")}
        chat.add(item, "assistant")
    asked = len(chat.messages)
    try:
        chat.add_response(output)
    except InputError:
        # An application's structured output is a reply too.
        del chat.messages[asked:]
        chat.add_text("assistant", json.dumps(output, ensure_ascii=False))
    for source in (trace, step):
        chat.add_fields({name: source.get(name) for name in _LANGFUSE_KEPT})
        chat.add_fields(
            embedded(source.get("metadata")), ("attributes", "resourceAttributes", "scope")
        )
    scores = {
        str(s.get("name")): first(s, "stringValue", "value") for s in objects(trace.get("scores"))
    }
    chat.add_fields({"scores": scores})
    return chat


def _unpacked(value: Any) -> Any:
    """Exports hold inputs and outputs as JSON text, at times twice over."""
    if isinstance(value, str) and value.startswith('"'):
        inner = embedded(f"[{value}]")
        value = inner[0] if isinstance(inner, list) and len(inner) == 1 else value
    return embedded(value)


def otlp_spans(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The spans and log records of an OTLP export, each with its resource's attributes."""
    for resources, scopes, items in _OTLP:
        for resource in objects(record.get(resources)):
            shared = _attributes(first(resource.get("resource"), "attributes"))
            for scope in objects(resource.get(scopes)):
                for span in objects(scope.get(items)):
                    yield span | {"attributes": shared | _attributes(span.get("attributes"))}


def otel_span(span: dict[str, Any]) -> list[Chat]:
    """A span, an event, or just their attributes. One without messages gives nothing."""
    found = _attributes(span.get("attributes", span))
    for event in objects(span.get("events")):
        found = _attributes(event.get("attributes")) | found
    if not found.get(OTEL_INPUT):
        return []
    given, output = (embedded(found.get(name)) for name in _OTEL_CONTENT[:2])
    if isinstance(given, str) or isinstance(output, str):
        raise InputError("its messages are not valid JSON; the exporter may have cut them short")
    chat = Chat(
        is_call=True,
        id=first(found, "gen_ai.conversation.id", "session.id"),
        time=when(first(span, "startTimeUnixNano", "timeUnixNano", "start_time", "timestamp")),
        model=first(found, "gen_ai.response.model", "gen_ai.request.model"),
        tools=found.get("gen_ai.tool.definitions"),
    )
    chat.lag = seconds_between(chat.time, when(first(span, "endTimeUnixNano", "end_time")))
    chat.add(given, "user")
    chat.add_response(objects(output)[:1])  # Any others are alternatives to the first.
    chat.add_fields(found, _OTEL_USED)
    chat.add_fields(
        {"trace_id": first(span, "traceId", "trace_id") or first(span.get("context"), "trace_id")}
    )
    return [chat]


def _attributes(given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    return {pair["key"]: _any_value(pair.get("value")) for pair in objects(given)}


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict) or not value:
        return value or None
    kind, inner = next(iter(value.items()))
    if kind == "arrayValue":
        return [_any_value(item) for item in inner.get("values", ())]
    if kind == "kvlistValue":
        return _attributes(inner.get("values"))
    return int(inner) if kind == "intValue" else inner
