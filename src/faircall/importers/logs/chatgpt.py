"""Logs with a layout of their own: the web-search tool's, and ChatGPT's export."""

import re
from typing import Any

from faircall.core.errors import InputError
from faircall.core.messages import Message
from faircall.datasets.conversations import embedded
from faircall.importers.logs.chat import Chat, first, objects, when
from faircall.importers.logs.messages import TIMES, add_messages

_EVENTS = {"USER_MESSAGE": "user", "AGENT_MESSAGE": "assistant"}
_SEARCHERS = re.compile(r"(browser|web)(\..*)?")
_SEARCH = re.compile(r'search\(\s*"(.*)".*', re.DOTALL)
_SPOKEN = ("text", "multimodal_text")


def web_search_event(record: dict[str, Any]) -> Chat:
    """One record of `live_test_cases.json`: a call, and the turns that led to it."""
    chat = Chat(is_call=True, id=first(record, "chat_id"))
    said = record["triggering_user_message"]
    if not isinstance(said, str) or not said.strip():
        raise InputError('"triggering_user_message" has no text')
    for event in objects(embedded(record.get("prior_messages"))):
        if role := _EVENTS.get(str(event.get("event_type")).upper()):
            since = len(chat.messages)
            chat.say(role, str(event.get("message_text") or ""))
            chat.stamp(since, event.get("event_timestamp"))
    latest = max(chat.times.values(), default=None)
    if chat.messages[-1:] != [Message("user", said)]:
        chat.say("user", said)
    if call := record.get("function_call_text"):
        since = len(chat.messages)
        add_messages(chat, {"role": "function_call", "content": call}, "assistant")
        chat.stamp(since, first(record, "function_call_timestamp", "event_timestamp"))
    chat.time = when(first(record, *TIMES, "event_timestamp")) or latest
    chat.model = first(record, "model")
    used = ("chat_id", "triggering_user_message", "prior_messages", "function_call_text", "model")
    chat.keep(record, (*used, *TIMES))
    return chat


def chatgpt_conversation(record: dict[str, Any]) -> list[Chat]:
    """Each branch of a conversation, the current one first: an edited message starts another."""
    nodes = record["mapping"]
    parents = {node.get("parent") for node in nodes.values()}
    ends = [name for name in nodes if name not in parents]
    if nodes and not ends:
        raise InputError("its messages are each other's parents")
    chats, seen = [], set[str]()
    for name in sorted(ends, key=lambda end: end != record.get("current_node")):
        path: dict[str, Any] = {}
        while name in nodes and name not in path:
            path[name], name = nodes[name].get("message"), nodes[name].get("parent")
        chat = Chat(
            id=first(record, "conversation_id", "id"),
            time=when(record.get("create_time")),
            model=first(record, "default_model_slug"),
        )
        chat.keep({key: record.get(key) for key in ("title", "gizmo_id")})
        for node, message in reversed(path.items()):
            if message:
                _add_node(chat, message)
            if node in seen:
                chat.start = len(chat.messages)
        seen.update(path)
        chats.append(chat)
    return chats


def _add_node(chat: Chat, message: dict[str, Any]) -> None:
    role, about = first(message.get("author"), "role"), message.get("metadata") or {}
    content, since = message.get("content") or {}, len(chat.messages)
    parts = content.get("parts") or [first(content, "text", "result") or ""]
    text = "\n".join(p if isinstance(p, str) else first(p, "text") or "[image]" for p in parts if p)
    recipient = message.get("recipient") or "all"
    if role == "tool":
        chat.result(text)
    elif role == "assistant" and recipient != "all":
        query, arguments = _SEARCH.fullmatch(text), embedded(text)
        if not isinstance(arguments, dict):
            arguments = {"query": query[1]} if query else {"input": text}
        chat.call("web_search" if _SEARCHERS.fullmatch(recipient) else recipient, arguments)
    elif (
        role in ("user", "assistant")
        and content.get("content_type", "text") in _SPOKEN
        and not about.get("is_visually_hidden_from_conversation")
    ):
        # Newer exports may show a search only by its results, on the answer.
        if about.get("search_result_groups") and not _searched(chat):
            chat.call("web_search", {})
        chat.say(role, text)
    chat.stamp(since, message.get("create_time"), about.get("model_slug"))


def _searched(chat: Chat) -> bool:
    for message in reversed(chat.messages):
        if message.role == "user":
            break
        if any(call.name == "web_search" for call in message.tool_calls):
            return True
    return False
