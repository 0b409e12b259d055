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
from faircall.importers.values import embedded, objects

_INPUTS = ("task", "submission")
_POINT = re.compile(r"""^\s*["“']?(-?\d+)["”']?\s*:\s*["“'](.*?)["”']?,?\s*$""", re.MULTILINE)
_RANGE = re.compile(r"(-?\d+)(?: \([^)]*\))? ?(?:-|\N{EN DASH}|to|and) ?(\d+)")
_BRACES = re.compile(r"\{\{|\}\}")


def likert(path: Path, text: str, schema: str | None, *, fence: bool) -> list[Draft]:
    """`text` is a template, or Python that assigns some. `schema` is JSON or Python."""
    assigned = _strings(text)
    templates = {name: value for name, value in assigned.items() if "{submission}" in value}
    functions = _functions(text if schema is None and templates else schema or "")
    if schema is not None and not functions:
        raise InputError(
            'the schema holds no function with a "name" and "parameters". Give JSON or Python.'
        )
    if schema is None:
        functions = [each for each in functions if len(_scores(each)) == 1]
    named = assigned | _strings(schema or "")
    system = next((named[name] for name in ("sys_prompt", "system_prompt") if name in named), "")
    templates = templates or {path.stem: text}
    # A function belongs to the templates whose names start as its own does, if there are any.
    owners = {f["name"]: [n for n in templates if n.startswith(f["name"])] for f in functions}
    drafts = []
    for name, template in templates.items():
        own = [each for each in functions if name in owners[each["name"]]]
        own = own or [each for each in functions if not owners[each["name"]]]
        drafts.append(_draft(name, template, system, own[0] if own else None, fence))
    return drafts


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
        notes.append(f'No schema was given for {name}, so its keys are "reasoning" and "score".')
    else:
        document["reply"] = _reply(function)
        document["reason"] = "reason_key" in document["reply"]
        if not _fits(function, scale):
            del document["reply"]["function"]
            notes.append(f"The schema has another scale than {name}, which takes only its keys.")
    return Draft(name, document, notes)


def _kinds(function: dict[str, Any]) -> dict[str, Any]:
    properties = function["parameters"].get("properties")
    parts = properties.items() if isinstance(properties, dict) else ()
    return {name: part.get("type") for name, part in parts if isinstance(part, dict)}


def _scores(function: dict[str, Any]) -> list[str]:
    return [name for name, kind in _kinds(function).items() if kind in ("integer", "number")]


def _fits(function: dict[str, Any], scale: dict[int, str]) -> bool:
    """Whether every range that the function states for its score is that of the scale."""
    score, ends = (
        function["parameters"]["properties"][_scores(function)[0]],
        (min(scale), max(scale)),
    )
    stated = [(score.get("minimum", ends[0]), score.get("maximum", ends[1]))]
    stated += [(int(a), int(b)) for a, b in _RANGE.findall(str(score.get("description")))[:1]]
    return all(each == ends for each in stated) and all(
        p in score.get("enum", scale) for p in scale
    )


def _reply(function: dict[str, Any]) -> dict[str, Any]:
    properties = function["parameters"].get("properties")
    if not isinstance(properties, dict):
        raise InputError('the schema has no "properties" under "parameters". Add them.')
    kinds, scores = _kinds(function), _scores(function)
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


def _functions(text: str) -> list[dict[str, Any]]:
    literals = [_literal(node) for node in _python(text) if isinstance(node, ast.Dict)]
    inner = (each.get("function", each) for each in objects(as_list(embedded(text)) + literals))
    found = [each for each in objects([*inner]) if each.keys() >= {"name", "parameters"}]
    return [asdict(read_tools([each])[0]) for each in found]


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        words = {"true": True, "false": False, "null": None}
        return ast.Constant(words[node.id]) if node.id in words else node


def _literal(node: ast.Dict) -> Any:
    try:
        return ast.literal_eval(_JsonWords().visit(node))
    except (ValueError, TypeError, RecursionError):
        return None
