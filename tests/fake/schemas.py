"""What each vendor accepts in a JSON Schema, and the least value that fits one."""

from .errors import require

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
OPENAI_REFUSES = {"oneOf", "allOf", "not", "if", "then", "else", "dependentRequired"}
ANTHROPIC_REFUSES = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "oneOf"),
}


def walk(schema, depth=1):
    """Every subschema, with the number of objects that it is nested in plus one."""
    yield schema, depth
    if not isinstance(schema, dict):
        return
    for key in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            for child in schema[key].values():
                yield from walk(child, depth + (key == "properties"))
    for key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
        children = schema.get(key, [])
        for child in children if isinstance(children, list) else [children]:
            yield from walk(child, depth)


def nodes(schema):
    return [node for node, _ in walk(schema) if isinstance(node, dict)]


def types_of(node):
    kinds = node.get("type", [])
    return kinds if isinstance(kinds, list) else [kinds]


def check_valid(schema, param):
    for node, _ in walk(schema):
        require(isinstance(node, dict | bool), param, f"{node!r} is not a schema")
    for node in nodes(schema):
        for kind in types_of(node):
            require(kind in TYPES, param, f"{kind!r} is not a JSON Schema type")
        for key, kind in (("properties", dict), ("required", list), ("enum", list), ("$ref", str)):
            require(isinstance(node.get(key, kind()), kind), param, f"{key} has the wrong type")
        require(node.get("enum") != [], param, "an enum is empty")
        if "$ref" in node:
            require(_resolve(schema, node["$ref"]) is not None, param, "a $ref leads nowhere")


def check_openai_strict(schema, param):
    require(schema.get("type") == "object", param, "the root must have the type object")
    require("anyOf" not in schema, param, "the root cannot have anyOf")
    every = nodes(schema)
    for node in every:
        _check_closed(node, OPENAI_REFUSES, param)
        require(node.keys() & {"type", "anyOf", "$ref"}, param, "every schema needs a type")
        require("array" not in types_of(node) or "items" in node, param, "an array needs items")
        listed = set(node.get("required", [])) == set(node.get("properties", {}))
        require(listed, param, "required must list every property, and nothing else")
    levels = [depth for node, depth in walk(schema) if isinstance(node, dict) and _is_object(node)]
    require(max(levels) <= 10, param, "more than 10 levels of nesting")
    for key, limit in (("properties", 5000), ("enum", 1000)):
        count = sum(len(node.get(key, ())) for node in every)
        require(count <= limit, param, f"more than {limit} entries under {key}")


def check_anthropic_strict(schema, param):
    for node in nodes(schema):
        _check_closed(node, ANTHROPIC_REFUSES, param)
        require(node.get("minItems", 0) in (0, 1), param, "minItems must be 0 or 1")
    require(not _recurses(schema, schema, ()), param, "recursive schemas are not supported")


def minimal_instance(node, root=None):
    root = root or node
    if not isinstance(node, dict):
        return "ok"
    if "$ref" in node:
        return minimal_instance(_resolve(root, node["$ref"]), root)
    if "const" in node:
        return node["const"]
    if "enum" in node:
        return node["enum"][0]
    if options := node.get("anyOf") or node.get("oneOf"):
        # A nullable reference may be recursive, and null is what ends it.
        ends = "$ref" in options[0] and {"type": "null"} in options
        return None if ends else minimal_instance(options[0], root)
    kind = next(iter(types_of(node)), "object" if "properties" in node else "string")
    if kind == "object":
        properties = node.get("properties", {})
        required = node.get("required", [])
        names = [name for name in properties if name in required]
        return {name: minimal_instance(properties[name], root) for name in names}
    if kind == "array":
        return [minimal_instance(node.get("items"), root) for _ in range(node.get("minItems", 0))]
    if kind in ("integer", "number"):
        return node.get("minimum", min(0, node.get("maximum", 0)))
    return {"boolean": False, "null": None}.get(kind, "ok")


def _is_object(node):
    return "object" in types_of(node)


def _check_closed(node, refused, param):
    found = sorted(node.keys() & refused)
    require(not found, param, f"{', '.join(found)} is not supported")
    closed = not _is_object(node) or node.get("additionalProperties") is False
    require(closed, param, "every object needs additionalProperties: false")


def _resolve(root, reference):
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root if reference.startswith("#") else None


def _recurses(root, schema, trail):
    references = {node["$ref"] for node in nodes(schema) if "$ref" in node}
    return any(
        each in trail or _recurses(root, _resolve(root, each), (*trail, each))
        for each in references
    )
