"""Put a streamed message together from its deltas."""

import json
from io import StringIO
from typing import Any

import msgspec

from faircall.server.completions import Json
from faircall.server.upstream import bad_upstream

# Some servers repeat these in every event.
_FIXED = ("id", "type", "role", "format")
_WHOLE = ("name", "signature", "thought_signature")


class Deltas:
    """The deltas of one choice so far."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._ids: list[tuple[Any, Any]] = []
        """The index and id that the upstream gave each tool call."""

    def add(self, delta: Json) -> None:
        """Also gives the tool calls in `delta` indexes that tell them apart."""
        for fragment in delta.get("tool_calls") or ():
            fragment["index"] = self._call_number(fragment)
            _merge(self._message, {"tool_calls": [fragment]})
        _merge(self._message, {key: value for key, value in delta.items() if key != "tool_calls"})

    @property
    def message(self) -> Json:
        built: Json = msgspec.to_builtins(self._message, enc_hook=StringIO.getvalue)
        return built

    def _call_number(self, fragment: Json) -> int:
        """Some servers give every call the same index, or none; and some give no ids."""
        index, id_ = fragment.get("index"), fragment.get("id")
        function = fragment.get("function") or fragment.get("custom") or {}
        if not isinstance(function, dict):
            raise bad_upstream("sent a malformed tool call")
        near = [n for n, (given, _) in enumerate(self._ids) if index in (None, given)]
        same = [n for n in near if not id_ or self._ids[n][1] in (id_, None, "")]
        # Others give each fragment a new id, but only a call's first has its name.
        continues = same or (near if function.get("arguments") and not function.get("name") else [])
        if continues and not (function.get("name") and self._is_done(continues[-1], fragment)):
            return continues[-1]
        self._ids.append((index, id_))
        return len(self._ids) - 1

    def _is_done(self, number: int, fragment: Json) -> bool:
        """Whether a fragment with a name cannot belong to this call, whose arguments are whole."""
        try:
            json.loads(self._message["tool_calls"][number]["function"]["arguments"].getvalue())
            return bool(fragment["function"].get("arguments")) or not fragment.get("id")
        except (LookupError, ValueError, AttributeError, RecursionError):
            return False


def _merge(whole: Json, delta: Json) -> None:
    """Texts grow, objects merge, and lists grow, save that items of one `index` merge."""
    for key, value in delta.items():
        if value is None:
            continue
        kind = StringIO if isinstance(value, str) else type(value)
        if kind not in (StringIO, dict, list):
            whole[key] = value
        elif not isinstance(held := whole.setdefault(key, kind()), kind):
            raise bad_upstream("changed the type of a field within its stream")
        elif isinstance(held, StringIO):
            if not (
                (key in _FIXED and held.tell()) or (key in _WHOLE and held.getvalue() == value)
            ):
                held.write(value)
        elif isinstance(held, dict):
            _merge(held, value)
        else:
            for item in value:
                _merge_item(held, item, by_type=key != "tool_calls")


def _merge_item(items: list[Any], item: Any, *, by_type: bool) -> None:
    if not isinstance(item, dict) or not isinstance(item.get("index"), int):
        items.append(item)
        return
    for held in reversed(items):
        if isinstance(held, dict) and held.get("index") == item["index"]:
            kind = held.get("type")
            if (
                by_type
                and isinstance(kind, StringIO)
                and item.get("type") not in (None, kind.getvalue())
            ):
                break
            _merge(held, item)
            return
    items.append({})
    _merge(items[-1], item)
