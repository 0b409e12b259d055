import pytest
from jsonschema import Draft202012Validator

import faircall
from faircall.definitions.starters import FOLDER
from faircall.files.yaml_text import read_yaml
from tests.samples import JUDGE, RULES, SEARCH, TOPIC


@pytest.fixture
def schema(cli):
    return cli("schema").json


def test_every_starter_is_valid(schema):
    Draft202012Validator.check_schema(schema)
    files = list(FOLDER.rglob("*.yaml"))
    assert len(files) >= 6
    for file in files:
        Draft202012Validator(schema).validate(read_yaml(file))


def test_the_longer_forms_are_valid(schema):
    document = RULES | {
        "model": {"name": "openai/x", "base_url": "http://127.0.0.1:9", "temperature": 0},
        "flags": {"rude": None, "card": {"pattern": r"\d{16}"}},
        "cases": {"file": "c.csv", "columns": {"expected": "gold"}},
        "require": {"f1": ">= 0.8", "rude.recall": "low > 90%"},
        "guard": {"block": ["rude"], "on_error": "allow"},
    }
    assert list(faircall.load(document).labels) == ["rude", "card"]
    Draft202012Validator(schema).validate(document)


@pytest.mark.parametrize(
    "document",
    [
        {"instructions": "No shape."},
        TOPIC | {"flags": ["rude"]},
        TOPIC | {"instruction": "A typo."},
        TOPIC | {"choice": ["alone"]},
        TOPIC | {"inputs": []},
        TOPIC | {"require": {"f1": "high"}},
        TOPIC | {"require": {"f1": 0.8}},
        TOPIC | {"model": {"name": "openai/x", "temperature": 3}},
        JUDGE | {"scale": {"low": "Bad.", "high": "Good."}},
        RULES | {"guard": {"on_error": "ignore"}},
        SEARCH | {"tools": {"web_search": {"params": {}}}},
    ],
)
def test_what_faircall_refuses_is_invalid(schema, document):
    assert not Draft202012Validator(schema).is_valid(document)
    with pytest.raises(faircall.InputError):
        faircall.load(document)


def test_every_key_has_a_description(schema):
    parts = [schema, *schema["$defs"].values()]
    bare = [
        key for part in parts for key, p in part["properties"].items() if "description" not in p
    ]
    assert bare == []
