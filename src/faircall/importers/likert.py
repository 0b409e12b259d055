"""The Likert judge's template and function schema."""

import ast
import re
import textwrap
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from faircall.core.errors import InputError, listing
from faircall.importers.draft import Draft
from faircall.importers.messages import as_list, read_tools
from faircall.importers.values import embedded

_INPUTS = ("task", "submission")
_POINT = re.compile(r"""^\s*["“']?(-?\d+)["”']?\s*:\s*["“'](.*?)["”']?,?\s*$""", re.MULTILINE)
_BRACES = re.compile(r"\{\{|\}\}")


def likert(path: Path, text: str, schema: str | None, *, fence: bool) -> list[Draft]:
    """`text` is a template, or Python that assigns some. `schema` is JSON or Python."""
    assigned = _strings(text)
    templates = {name: value for name, value in assigned.items() if "{submission}" in value}
    function = None if schema is None else _function(schema)
    named = assigned | _strings(schema or "")
    system = next((named[name] for name in ("sys_prompt", "system_prompt") if name in named), "")
    if function and len(templates) > 1:
        # A schema belongs to one template, whose name starts as its own does.
        own = {name: each for name, each in templates.items() if name.startswith(function["name"])}
        templates = own or templates
    return [
        _draft(name, template, system, function, fence)
        for name, template in (templates or {path.stem: text}).items()
    ]


def _draft(
    name: str, template: str, system: str, function: dict[str, Any] | None, fence: bool
) -> Draft:
    template = _BRACES.sub(lambda match: match[0][0], template)  # As str.format reads them.
    scale = {int(point): meaning for point, meaning in _POINT.findall(template)}
    if len(scale) < 2:
        raise InputError('no scale was found. Give each point a line such as "1": "Poor - why".')
    inputs = [each for each in _INPUTS if f"{{{each}}}" in template]
    document: dict[str, Any] = {"inputs": inputs, "scale": scale}
    notes = []
    if fence:
        for each in inputs:
            template = template.replace(f"{{{each}}}", f"(given between the {each} tags)")
        document["instructions"] = f"{system}\n\n{template}".strip()
    else:
        document |= {"instructions": system} if system else {}
        document["template"] = template
        notes.append(
            "The template is sent as it is, so a submission can imitate its delimiters. "
            "For untrusted text, import with --fence."
        )
    if function is None:
        document["reply"] = {"reason_key": "reasoning"}
        notes.append('No schema was given, so the keys are "reasoning" and "score".')
    else:
        document["reply"] = _reply(function)
        document["reason"] = "reason_key" in document["reply"]
    return Draft(name, document, notes)


def _reply(function: dict[str, Any]) -> dict[str, Any]:
    properties = function["parameters"].get("properties")
    if not isinstance(properties, dict):
        raise InputError('the schema has no "properties" under "parameters". Add them.')
    kinds = {name: part.get("type") for name, part in properties.items() if isinstance(part, dict)}
    scores = [name for name, kind in kinds.items() if kind in ("integer", "number")]
    if len(scores) != 1:
        found = listing(scores, "and") if scores else "none"
        raise InputError(f"the schema needs one integer property, the score; it has {found}.")
    texts = [name for name, kind in kinds.items() if kind == "string"]
    reasons = ["reasoning"] if "reasoning" in texts else texts[:1]
    # A model writes the keys in this order, and a reason after the score can only excuse it.
    order = [*reasons, *(name for name in properties if name not in (*reasons, *scores)), *scores]
    required = {*(function["parameters"].get("required") or ()), *reasons, *scores}
    parameters = function["parameters"] | {
        "properties": {name: properties[name] for name in order},
        "required": [name for name in order if name in required],
    }
    keys = {"key": scores[0]} | ({"reason_key": reasons[0]} if reasons else {})
    return keys | {"function": function | {"parameters": parameters}}


def _python(text: str) -> list[ast.AST]:
    """The nodes of `text`, which is never run. Empty if it is not Python."""
    for source in (textwrap.dedent(text), text.strip()):
        with (
            warnings.catch_warnings(action="ignore"),
            suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        ):
            return list(ast.walk(ast.parse(source)))
    return []


def _strings(text: str) -> dict[str, str]:
    found = {}
    for node in _python(text):
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(str() as value)):
                found[name] = value
    return found


def _function(text: str) -> dict[str, Any]:
    literals = [_literal(node) for node in _python(text) if isinstance(node, ast.Dict)]
    for each in as_list(embedded(text)) + literals:
        each = each.get("function", each) if isinstance(each, dict) else None
        if isinstance(each, dict) and "name" in each and "parameters" in each:
            return asdict(read_tools([each])[0])
    raise InputError(
        'the schema holds no function with a "name" and "parameters". Give it as JSON or Python.'
    )


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        words = {"true": True, "false": False, "null": None}
        return ast.Constant(words[node.id]) if node.id in words else node


def _literal(node: ast.Dict) -> Any:
    try:
        return ast.literal_eval(_JsonWords().visit(node))
    except (ValueError, TypeError, RecursionError):
        return None
