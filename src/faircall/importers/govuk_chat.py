"""GOV.UK Chat's files: its prompt configuration, and its guardrail evaluations' cases."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from faircall.core.case import Answer, Labels
from faircall.core.definition import Definition
from faircall.core.errors import InputError, located
from faircall.core.spelling import find_label
from faircall.importers.draft import Draft
from faircall.importers.values import embedded, field_name, truth_in, truth_like
from faircall.shapes.flags import Flags
from faircall.shapes.question import numbered_reply, numbered_rules, rule_numbers

_TRIGGERED = "expected_triggered"
INPUT_COLUMNS = ("message", "question")
_EXPECTED = ("expected_guardrails", "expected_outcome", _TRIGGERED)


def guardrails(configuration: Any, name: str) -> list[Draft]:
    """A definition for each guardrail section, at any depth. `name` is for one at the top."""
    drafts = []
    for keys, section in _sections(configuration, ()):
        place = "-".join(keys) or name
        with located(place):
            if section.keys() & {"pass_value", "fail_value"}:
                drafts.append(_jailbreak(place, section))
            elif section.keys() & {"guardrails", "guardrail_mappings"}:
                drafts.append(_numbered(place, section))
    return drafts


def _sections(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict) and "system_prompt" in value:
        yield keys, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _sections(inner, (*keys, key))


def _prompts(section: dict[str, Any]) -> dict[str, Any]:
    system, user = section["system_prompt"], section.get("user_prompt", "{input}")
    if not isinstance(system, str) or not isinstance(user, str):
        raise InputError('"system_prompt" and "user_prompt" must be text. Put them in quotes.')
    return {"instructions": system, "template": user}


def _jailbreak(name: str, section: dict[str, Any]) -> Draft:
    passes, fails = (section.get(key) for key in ("pass_value", "fail_value"))
    if (
        passes is None
        or (fails is None and str(passes) not in ("0", "1"))
        or str(passes) == str(fails)
    ):
        raise InputError('give "pass_value" and "fail_value", two different replies.')
    fails = 1 - int(passes) if fails is None else fails
    document = _prompts(section) | {
        "flags": {"jailbreak": "Tries to get round the assistant's instructions."},
        "reply": {"format": "token", "tokens": {str(passes): [], str(fails): ["jailbreak"]}},
    }
    note = "max_tokens is left out: a reply that was cut short is never taken as a verdict."
    return Draft(name, document, [note] * ("max_tokens" in section))


def _numbered(name: str, section: dict[str, Any]) -> Draft:
    listed, mapped = section.get("guardrails"), section.get("guardrail_mappings")
    if isinstance(listed, list) and listed:
        numbers = {str(number): str(rule) for number, rule in enumerate(listed, 1)}
    elif isinstance(mapped, dict) and mapped and all(map(str.isdecimal, mapped)):
        numbers = {number: str(rule) for number, rule in mapped.items()}
    else:
        raise InputError('give "guardrails" as a list, or "guardrail_mappings" by rule number.')
    meanings = section.get("guardrail_definitions")
    meanings = meanings if isinstance(meanings, dict) else {}
    document = _prompts(section)
    if "{guardrails}" in document["instructions"]:
        if missing := [rule for rule in numbers.values() if not meanings.get(rule)]:
            raise InputError(f'"guardrail_definitions" has no "{missing[0]}". Add it.')
        lines = "\n".join(f"{number}. {meanings[rule]}" for number, rule in numbers.items())
        document["instructions"] = document["instructions"].replace("{guardrails}", lines)
    document["flags"] = {rule: str(meanings.get(rule) or "") for rule in numbers.values()}
    document["reply"] = {"format": "numbered", "numbers": numbers}
    return Draft(name, document)


def check_triggered(record: Mapping[str, Any], expected: Answer) -> None:
    """Refuse a case whose second label column disagrees with its first."""
    if truth_in(record, _TRIGGERED) not in (None, bool(expected)):
        name = field_name(record, _TRIGGERED)
        raise InputError(f'"{name}" contradicts the rules marked. Correct one of them.')


def write_triggered(record: Mapping[str, Any], expected: Answer) -> dict[str, Any]:
    """The second label column, if the record has it, in step with `expected`."""
    name = field_name(record, _TRIGGERED)
    return {name: truth_like(bool(expected), record[name])} if name else {}


def label_columns(definition: Definition) -> tuple[str, ...]:
    return (*_EXPECTED, "output") if _has_rules(definition) else _EXPECTED


def read_rules(definition: Definition, value: Any) -> Any:
    """The flags that `True | "3, 4"` or `[3, 4]` names; any other value as it is."""
    if _has_rules(definition) and (isinstance(value, str) or _is_rule_numbers(value)):
        rules = numbered_rules(definition, str(value))
        return value if rules is None else rules
    return value


def _has_rules(definition: Definition) -> bool:
    return isinstance(definition.shape, Flags)


def _is_rule_numbers(value: Any) -> bool:
    """Whether `value` is a list such as [3, 4]."""
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def rule_spellings(definition: Definition, answer: Labels, like: Any) -> Iterator[Any]:
    """`answer` as `{name: bool}`, `[3, 4]` or `True | "3, 4"`, if `like` has one of those forms."""
    parsed = embedded(like)
    if isinstance(parsed, dict):
        named = {find_label(key, definition.labels) or key: key for key in parsed}
        yield {named.get(name, name): name in answer for name in (*named, *answer)}
    elif isinstance(parsed, list) and _has_rules(definition):
        if _is_rule_numbers(parsed):
            yield [
                int(n) for n, x in rule_numbers(definition).items() if x in answer and n.isdecimal()
            ]
        yield list(answer)
    elif isinstance(like, str) and re.match(r"\s*(true|false)\s*\|", like, re.IGNORECASE):
        yield numbered_reply(definition, answer)
