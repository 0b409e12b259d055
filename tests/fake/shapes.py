"""Checks a JSON body against the official SDKs' TypedDicts."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from .errors import Violation, require

PARAMS = {
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParams"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParams"),
    "messages": ("anthropic.types.message_create_params", "MessageCreateParams"),
}


def check_shape(api, body):
    """Raises a Violation unless the body fits the API's parameters, with no unknown key."""
    module, name = PARAMS[api]
    streams = body.get("stream") is True
    require(api == "chat" or not streams, "stream", "the fake streams Chat only")
    params = getattr(import_module(module), name + ("Streaming" if streams else "NonStreaming"))
    _checker(params)(body, "")


@cache
def _checker(hint):
    """A function of (value, path) that raises a Violation unless the value fits the hint."""
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        return _checker(args[0])
    if hint in (object, Any):
        return lambda value, path: None
    if is_typeddict(hint):
        return lambda value, path: _check_fields(hint, value, path)
    if origin in (Union, UnionType):
        options = [(_checker(arg), _tags(arg)) for arg in args if arg is not NoneType]
        return lambda value, path: _check_union(options, NoneType in args, value, path)
    if origin is Literal:
        return lambda value, path: _check_literal(args, value, path)
    if origin in (list, Iterable, Sequence):
        return lambda value, path: _check_items(_checker(args[0]), value, path)
    if origin is dict:
        return lambda value, path: _check_values(_checker(args[1]), value, path)
    kinds = (int, float) if hint is float else (hint,)
    return lambda value, path: _check_type(kinds, value, path)


@cache
def _fields(typed_dict):
    # The SDKs postpone their annotations, which leaves __required_keys__ empty.
    hints = get_type_hints(typed_dict, include_extras=True)
    required = [key for key, hint in hints.items() if get_origin(hint) is Required]
    return {key: _checker(hint) for key, hint in hints.items()}, required


def _tags(hint):
    """The values of "type" and "role" that tell this member of a union from the others."""
    if not is_typeddict(hint):
        return None
    hints = get_type_hints(hint)
    keys = [key for key in ("type", "role") if get_origin(hints.get(key)) is Literal]
    return {key: get_args(hints[key]) for key in keys}


def _check_type(kinds, value, path):
    if type(value) not in kinds:
        fault = f"expected {getattr(kinds[-1], '__name__', kinds[-1])}, got {value!r:.60}"
        raise Violation(path, fault, "invalid_type")


def _check_literal(allowed, value, path):
    if not any(value == each and type(value) is type(each) for each in allowed):
        raise Violation(path, f"{value!r:.60} is not one of {allowed}")


def _check_items(check, value, path):
    _check_type((list,), value, path)
    for index, item in enumerate(value):
        check(item, f"{path}[{index}]")


def _check_values(check, value, path):
    _check_type((dict,), value, path)
    for key, item in value.items():
        check(item, f"{path}.{key}")


def _check_fields(typed_dict, value, path):
    _check_type((dict,), value, path)
    checkers, required = _fields(typed_dict)
    prefix = f"{path}." if path else ""
    for key, item in value.items():
        require(key in checkers, prefix + key, "unknown parameter", "unknown_parameter")
        checkers[key](item, prefix + key)
    for key in required:
        require(key in value, prefix + key, "missing parameter", "missing_required_parameter")


def _check_union(options, nullable, value, path):
    if value is None and nullable:
        return
    if isinstance(value, dict):
        options = [option for option in options if _matches(option[1], value)] or options
    faults = []
    for check, _ in options:
        try:
            return check(value, path)
        except Violation as fault:
            faults.append(fault)
    # The member that got deepest is most likely the one that the sender meant.
    raise max(faults, key=lambda fault: fault.param.count(".") + fault.param.count("["))


def _matches(tags, value):
    return not tags or all(value[key] in tags[key] for key in tags if key in value)
