"""Find where a pattern may have begun in a text that is still arriving.

`re` has no partial matching, so this rewrites its parse tree: every character may also be the end
of the text. Whatever the rewrite cannot follow exactly, it widens, and so holds more text back.
"""

import re
from functools import lru_cache
from importlib import import_module
from typing import Any

_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")

_END = (_parser.AT, _parser.AT_END_STRING)
_REST = _parser.parse(r"[\s\S]*")[0]
_CHARACTERS = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY)
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)


def undecided_from(pattern: re.Pattern[str], text: str, start: int) -> int:
    """The first place from `start` on where more text could change whether `pattern` matches."""
    found = _unfinished(pattern).search(text, start)
    return found.start() if found else start


@lru_cache(maxsize=512)
def _unfinished(pattern: re.Pattern[str]) -> re.Pattern[str]:
    tree = _parser.parse(pattern.pattern)

    def sequence(*items: Any) -> Any:
        return _parser.SubPattern(tree.state, list(items))

    def either(*options: Any) -> Any:
        return (_parser.BRANCH, (None, list(options)))

    def all_widened(items: Any) -> Any:
        return sequence(*(widened(*item) for item in items))

    def widened(op: Any, value: Any) -> Any:
        if op in _CHARACTERS:
            return either(sequence((op, value)), sequence(_END))
        if op in _REPEATS:
            return (_parser.MAX_REPEAT, (*value[:2], all_widened(value[2])))
        if op is _parser.BRANCH:
            return either(*map(all_widened, value[1]))
        if op is _parser.SUBPATTERN:
            return (op, (None, *value[1:3], all_widened(value[3])))
        if op is _parser.ATOMIC_GROUP:
            return either(all_widened(value))
        if op is _parser.AT and value is _parser.AT_END:
            # `$` also matches before a newline that happens to be the last character so far.
            return either(sequence((_parser.LITERAL, ord("\n")), _END), sequence())
        if op is _parser.AT:
            return either(sequence((op, value)), sequence(_END))
        if op in (_parser.ASSERT, _parser.ASSERT_NOT):
            if value[0] < 0 and re.search("ASSERT|AT_END", repr(value[1])):
                return _REST  # A look behind that may itself look ahead.
            ahead = [sequence(*all_widened(value[1]), _END)] if value[0] > 0 else []
            return either(*ahead, sequence())
        return _REST

    compiled: re.Pattern[str] = _compiler.compile(sequence(*all_widened(tree), _END))
    return compiled
