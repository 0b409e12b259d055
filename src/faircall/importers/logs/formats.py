"""Recognise a log record by its shape, and read it."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from faircall.core.errors import InputError, excerpt, listing
from faircall.core.messages import Message
from faircall.core.spelling import number
from faircall.importers import web_search
from faircall.importers.logs import chatgpt, traces
from faircall.importers.logs.chat import TIMES, Chat, when
from faircall.importers.values import embedded, first, objects

_LISTS = ("data", "traces", "conversations", "chats", "records", "logs", "items", "spans")
_MESSAGES = ("messages", "conversations", "conversation", "input")
_REQUESTS, _RESPONSES = ("request", "body"), ("response", "output", "completion")
_CHAT_IDS = ("conversation_id", "chat_id", "session_id", "thread_id", "conversationId", "sessionId")
_LAGS = {"lag": 1, "latency": 1, "latency_ms": 1000, "duration_ms": 1000, "response_ms": 1000}
_USED = {*_MESSAGES, *_REQUESTS, *_RESPONSES, *_CHAT_IDS, *TIMES, *_LAGS, "choices", "model"}
_USED |= {"tools", "functions", "system", "instructions", "response_format", "text", "chosen"}
_USED |= {"rejected"}

Thread = tuple[str | None, list[Message]]
"""A conversation's id and turns, which the Responses API keeps between requests."""


def unwrapped(value: Any) -> Iterator[Any]:
    """The records in `value`: itself, unless it is a page of an API or a batch of spans."""
    if isinstance(value, dict) and "messages" not in value:
        if "resourceSpans" in value or "resourceLogs" in value:
            yield from traces.otlp_spans(value)
            return
        for name in _LISTS:
            items = objects(value.get(name))
            if items and not items[0].keys() & {"role", "from"}:
                yield from value[name]
                return
    yield value


class Reader:
    """Reads records in order. `threads` remembers turns that later requests only refer to."""

    def __init__(self, threads: MutableMapping[str, Thread]) -> None:
        self._threads = threads

    def chats(self, record: Any) -> list[Chat]:
        """Raises InputError for a record in no known format."""
        if isinstance(record, list):
            record = {"messages": record}
        if not isinstance(record, dict):
            raise InputError(f"not a JSON object: {excerpt(str(record), 40)}")
        if web_search.MESSAGE in record:
            return [web_search.logged_call(record)]
        if isinstance(record.get("mapping"), dict):
            return chatgpt.chatgpt_conversation(record)
        if "messages" in record or "request" in record:
            return [self._exchange(record)]
        if "observations" in record or isinstance(record.get("trace"), dict):
            return traces.langfuse_trace(record)
        if "attributes" in record or traces.OTEL_INPUT in record:
            return traces.otel_span(record)
        if first(record, "traceId", "trace_id") and str(record.get("type")).isupper():
            return traces.langfuse_observation(record, record)
        if "input" in record and record.keys() & {"projectId", "project_id", "htmlPath"}:
            return traces.langfuse_trace(record)
        if first(record, "spanId", "span_id") and "input" not in record:
            return []
        return [self._exchange(record)]

    def _exchange(self, record: dict[str, Any]) -> Chat:
        """A whole conversation, or one request with its response."""
        request = _body(first(record, *_REQUESTS)) or record
        response = record if "choices" in record else _body(first(record, *_RESPONSES))
        given = next((request[key] for key in _MESSAGES if _has_turns(request, key)), None)
        if given is None or (isinstance(given, str) and not (response or "model" in request)):
            fields = excerpt(listing(record, "and"), 80)
            raise InputError(f"in no known log format; its fields are {fields}")
        about = record.get("metadata") or first(request, "metadata")
        chat = Chat(
            id=first(record, *_CHAT_IDS) or first(about, *_CHAT_IDS),
            time=when(first(record, *TIMES) or first(response, *TIMES) or first(about, *TIMES)),
            model=first(response, "model") or first(request, "model") or first(record, "model"),
            is_call=response is not None,
            tools=first(request, "tools", "functions"),
        )
        for name in _LAGS.keys() & record.keys():
            if (lag := number(record[name])) is not None:
                chat.lag = lag / _LAGS[name]
        thread = self._resume(chat, request) if "input" in request else None
        chat.add(given if "input" in request else embedded(given), "user")
        chat.add_response(response)
        if "input" in request and (key := thread or first(response, "id")):
            self._threads[str(key)] = (chat.id and str(chat.id), chat.messages)
        chat.add_fields(record, _USED)
        if request is not record:
            chat.add_fields(request, _USED)
        chat.add_fields({"usage": first(response, "usage")})
        return chat

    def _resume(self, chat: Chat, request: dict[str, Any]) -> str | None:
        """Restore the turns that the Responses API kept. Gives the conversation's id."""
        given = request.get("conversation")
        thread = given if isinstance(given, str) else first(given, "id")
        previous = thread or request.get("previous_response_id")
        chat.id = chat.id or thread
        if previous and (found := self._threads.get(str(previous))):
            chat.id, chat.messages = chat.id or found[0], found[1]
            users = [at for at, message in enumerate(chat.messages) if message.role == "user"]
            chat.start = max(users, default=0)
        elif previous and not thread:
            chat.fields["context_missing"] = True
        return thread


def _has_turns(request: Any, key: str) -> bool:
    value = first(request, key)
    return isinstance(value if key == "input" else embedded(value), list) or (
        key == "input" and isinstance(value, str)
    )


def _body(value: Any) -> Any:
    """A request or response, out of any HTTP envelope."""
    parsed = embedded(value)
    if not isinstance(parsed, dict):
        return value
    if isinstance(value, str) and not parsed.keys() & {*_MESSAGES, "choices", "output", "role"}:
        return value
    return embedded(parsed.get("body") or parsed)
