"""ChatGPT's data export."""

import re
from itertools import takewhile
from typing import Any

from faircall.core.errors import InputError
from faircall.importers.logs.chat import Chat, when
from faircall.importers.values import embedded, first

_SEARCHERS = re.compile(r"(browser|web)(\..*)?")
_SEARCH = re.compile(r'search\(\s*"(.*)".*', re.DOTALL)
_SPOKEN = ("text", "multimodal_text")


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
        chat.add_fields({key: record.get(key) for key in ("title", "gizmo_id")})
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
        chat.add_text(role, text)
    chat.set_time(since, message.get("create_time"), about.get("model_slug"))


def _searched(chat: Chat) -> bool:
    turn = takewhile(lambda message: message.role != "user", reversed(chat.messages))
    return any(call.name == "web_search" for message in turn for call in message.tool_calls)
