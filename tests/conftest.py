import ast
import io
import json
import os
import sys
import threading
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from faircall.cli import main
from tests.fake import Provider

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

NOWHERE = "http://127.0.0.1:9"


def parse_alone(*arguments, parse=ast.parse, lock=threading.RLock(), **options):  # noqa: B008
    with lock:
        return parse(*arguments, **options)


# pytest parses the modules that threads import, and early Python 3.11 fails if two do so at once.
ast.parse = parse_alone


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, no real key, and no way to reach a real provider."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI", "ANTHROPIC", "AZURE", "OPENROUTER", "OLLAMA", "FAIRCALL")):
            monkeypatch.delenv(name)
    for provider in ("OPENAI", "ANTHROPIC", "OPENROUTER", "OLLAMA"):
        monkeypatch.setenv(f"{provider}_BASE_URL", NOWHERE)


@pytest.fixture
def provider(monkeypatch):
    """The strict fake, in place of every provider. A request that it rejects fails the test."""
    with Provider() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake
    assert fake.rejected == []


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Result(ended.value.code or 0, *capsys.readouterr())

    return run
