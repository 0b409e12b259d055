"""GOV.UK Chat's prompt configuration."""

from collections.abc import Iterator
from typing import Any

from faircall.core.errors import InputError, located
from faircall.importers.draft import Draft

_MARKS = {"guardrails", "guardrail_mappings", "pass_value", "fail_value"}


def guardrails(configuration: Any, name: str) -> list[Draft]:
    """A definition for each guardrail section, at any depth. `name` is for one at the top."""
    drafts = []
    for keys, section in _sections(configuration, ()):
        place = "-".join(keys) or name
        with located(place):
            if not section.keys() & _MARKS:
                continue
            is_token = section.keys() & {"pass_value", "fail_value"}
            draft = _jailbreak(place, section) if is_token else _numbered(place, section)
            drafts.append(draft)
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
