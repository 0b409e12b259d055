"""Options that are given twice, and output whose reader leaves early."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest

from faircall.cli import VERBS
from faircall.cli.parameters import as_command
from tests.samples import JUDGE, MODEL, TOPIC, write_cases, write_definition


def options_of(verb):
    module = {"eval": "evaluate", "import": "importing"}.get(verb, verb)
    command = as_command(verb, "", import_module(f"faircall.cli.{module}").command)
    return command, [each for each in command.params if isinstance(each, click.Option)]


@pytest.mark.parametrize("verb", VERBS)
def test_an_option_given_twice_keeps_both_values_or_is_refused(verb):
    command, options = options_of(verb)
    for option in options:
        flag = option.opts[0]
        if option.is_flag and not option.secondary_opts:
            continue
        values = getattr(option.type, "choices", ("1", "2"))[:2]
        twice = [flag, values[0], flag, values[1]]
        twice = [flag, option.secondary_opts[0]] if option.is_flag else twice
        alone = click.Command(verb, params=[option])
        try:
            kept = alone.make_context(command.name, twice).params[option.name]
        except click.UsageError as refusal:
            assert f"{flag}" in refusal.message and "more than once" in refusal.message
        else:
            assert [str(value) for value in kept] == list(values), flag


@pytest.mark.parametrize(
    "arguments",
    [
        f"decide j.yaml text --model {MODEL} -m anthropic/claude-haiku-5-5",
        "decide j.yaml text --input input=other",
        "decide j.yaml --input input=a --input input=b",
        "eval j.yaml --cases c.jsonl --column input=a --column input=b",
        "import j.yaml a.json --schema b.json",
    ],
)
def test_two_values_for_one_thing_are_bad_usage(cli, provider, arguments):
    write_definition("j.yaml", JUDGE)
    write_cases("c.jsonl", [{"a": "x", "b": "y"}])
    result = cli(*arguments.split())
    assert (result.status, "Keep one." in result.err, provider.requests) == (2, True, [])


def test_the_same_value_twice_loses_nothing(cli, provider):
    assert cli("decide", "sentiment", "text", "--model", MODEL, "--model", MODEL).status == 0


@pytest.mark.skipif(os.name != "posix", reason="It closes a pipe.")
@pytest.mark.parametrize(
    ("arguments", "files", "status"),
    [
        ("eval t.yaml --out p.jsonl", ["p.jsonl"], 1),
        ("eval t.yaml --json --out p.jsonl", ["p.jsonl"], 1),
        ("compare last last --out p.md", ["p.md"], 0),
        ("report --out p.md --out p.xml", ["p.md", "p.xml"], 0),
    ],
)
def test_a_closed_pipe_changes_neither_the_files_nor_the_status(
    cli, provider, arguments, files, status
):
    provider.always(json={"label": "other"})
    cases = write_cases("c.jsonl", [{"input": f"text {n}", "expected": "bug"} for n in range(200)])
    cli("eval", write_definition("t.yaml", TOPIC, cases=cases, require={"accuracy": ">= 0.9"}))
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "faircall", *arguments.split()]
    ended = subprocess.run(command, stdout=writer, stderr=writer, check=False)
    os.close(writer)
    assert (ended.returncode, [Path(file).exists() for file in files]) == (
        status,
        [True] * len(files),
    )
