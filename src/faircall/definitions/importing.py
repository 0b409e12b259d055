"""Convert another tool's prompt file into definitions, and write them."""

import re
from dataclasses import dataclass
from pathlib import Path

from faircall.core.definition import Definition
from faircall.core.errors import InputError, located
from faircall.definitions.loading import build
from faircall.files.reading import open_text
from faircall.files.writing import check_new, replacing
from faircall.files.yaml_text import LARGEST, read_yaml, to_yaml
from faircall.importers.draft import Draft
from faircall.importers.govuk_chat import guardrails
from faircall.importers.likert import likert
from faircall.importers.web_search import PROMPT, prompt_rows


@dataclass
class Imported:
    files: list[Path]
    notes: list[str]


def import_prompts(
    file: str | Path,
    schema: str | Path | None = None,
    *,
    out: str | Path = ".",
    model: str | None = None,
    fence: bool = False,
) -> Imported:
    """Write a definition in the folder `out` for each prompt in `file`.

    `schema` and `fence` are for a Likert template. Nothing is written unless every definition is
    valid and none would take the place of a file.
    """
    path, folder = Path(file), Path(out)
    drafts = _drafts(path, None if schema is None else Path(schema), fence)
    if not drafts:
        raise InputError(
            f"{path} holds no prompt to import. Give a Likert template with {{submission}}, a "
            "prompts CSV, or guardrail YAML with `system_prompt` and its rules or `pass_value`."
        )
    texts: dict[Path, str] = {}
    for draft in drafts:
        name = re.sub(r"[^\w-]+", "-", draft.name).strip("-")[:100] or "imported"
        target = folder / f"{name}.yaml"
        if target.resolve() == path.resolve():
            target = folder / f"{name}-imported.yaml"
        check_new(target, "Name another folder with --out.")
        if target in texts:
            raise InputError(f"{path} has two prompts that would be {target}. Rename one.")
        document = draft.document | ({"model": model} if model else {})
        with located(f"{path}, {draft.name}"):
            build(Definition, document, name=name, folder=folder)
        texts[target] = to_yaml(document)
    for target, text in texts.items():
        with replacing(target) as written:
            written.write(text)
    return Imported([*texts], [*dict.fromkeys(note for d in drafts for note in d.notes)])


def _drafts(path: Path, schema: Path | None, fence: bool) -> list[Draft]:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".yaml", ".yml") and (schema or fence):
        raise InputError("A schema and --fence belong to a Likert template. Leave them out.")
    if suffix in (".csv", ".tsv"):
        return prompt_rows(path)
    text = _text(path)
    if suffix not in (".yaml", ".yml") and "{submission}" in text:
        function = None if schema is None else _text(schema)
        with located(path):
            return likert(path, text, function, fence=fence)
    if PROMPT in text:
        return prompt_rows(path)
    configuration = read_yaml(path) if "system_prompt" in text else None
    with located(path):
        return guardrails(configuration, path.stem)


def _text(path: Path) -> str:
    with open_text(path, LARGEST) as file:
        return file.read()
