"""Turn a verb's annotated signature into a click command.

Typer does this too, but loads pydantic, which would add a third to every command's start.
"""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import click


@dataclass(frozen=True)
class Argument:
    _: KW_ONLY
    help: str
    metavar: str | None = None


class Option:
    """Without `flags`, it is named after its parameter."""

    def __init__(
        self,
        *flags: str,
        help: str,
        metavar: str | None = None,
        min: float | None = None,
        max: float | None = None,
    ) -> None:
        self.flags, self.help, self.metavar, self.bounds = flags, help, metavar, (min, max)


def as_command(name: str, summary: str, function: Callable[..., None]) -> click.Command:
    parameters = inspect.signature(function).parameters.values()
    made = [_parameter(each) for each in parameters]
    arguments = [
        f"  {argument.human_readable_name.strip('[]')}  {get_args(each.annotation)[1].help}"
        for argument, each in zip(made, parameters, strict=True)
        if isinstance(argument, click.Argument)
    ]
    about = f"{summary} {inspect.getdoc(function) or ''}".strip()
    text = "\n".join([about, "", "\b", *arguments]) if arguments else about
    return click.Command(name, callback=function, params=made, help=text, short_help=summary)


def _parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, marker = get_args(parameter.annotation)
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
    many = get_origin(kind) is list
    kind = get_args(kind)[0] if many else kind
    required = parameter.default is parameter.empty
    settings: dict[str, Any] = {"required": required, "metavar": marker.metavar}
    settings["type"] = click.Path(path_type=Path, readable=False) if kind is Path else kind
    if get_origin(kind) is Literal:
        settings["type"] = click.Choice(get_args(kind))
    if many:
        settings["callback"] = lambda _context, _parameter, values: list(values) or None
    elif isinstance(marker, Option):
        # click would keep the last of several values, and drop the rest without a word.
        settings["callback"] = _only_value
        if not required and parameter.default is not None:
            settings["default"] = [parameter.default]
    elif not required:
        settings["default"] = parameter.default
    if isinstance(marker, Argument):
        return click.Argument([parameter.name], nargs=-1 if many else 1, **settings)
    if marker.bounds != (None, None):
        settings["type"] = (click.IntRange if kind is int else click.FloatRange)(*marker.bounds)
    flags = marker.flags or (f"--{parameter.name.replace('_', '-')}",)
    settings |= {"is_flag": True} if kind is bool else {"show_default": True}
    return click.Option([*flags, parameter.name], help=marker.help, multiple=True, **settings)


def _only_value(_: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(set(values)) > 1:
        names = "/".join([*option.opts, *option.secondary_opts])
        raise click.UsageError(f"{names} was given more than once, and takes one value. Keep one.")
    return values[0] if values else None
