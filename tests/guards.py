"""Guards, a model that judges by a word, and running servers, for the tests of guards."""

import json
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import faircall
from faircall.providers import connections
from faircall.server.app import Setup, application
from tests.fake.server import Server
from tests.samples import RULES, write_definition

MESSAGE = "Not here."
PHONE = r"\+?\d[\d\s.-]{7,}\d"


def by_word(seen):
    return {"rude": "idiot" in seen.text, "leak": "SECRET" in seen.text}


def rules(name="rules", *, flags=RULES["flags"], model=RULES["model"], **policy):
    policy = {"message": MESSAGE} | policy
    file = write_definition(f"{name}.yaml", RULES, flags=flags, model=model, guard=policy)
    return faircall.load(file)


def terms(name="terms", **policy):
    flags = {"banned": {"terms": ["blue heron", "swordfish"]}, "phone": {"pattern": PHONE}}
    return rules(name, flags=flags, **policy)


@contextmanager
def serving(**settings):
    """The address of a server in this process."""
    app = application(Setup(**settings))

    async def close_pool(app):
        await (await connections.session()).close()

    app.on_cleanup.append(close_pool)
    server = Server(app)
    try:
        yield server.url
    finally:
        server.stop()


@contextmanager
def serve_command(*arguments):
    """The process and the address of `faircall serve`."""
    port = () if "--port" in arguments else ("--port", "0")
    command = [sys.executable, "-m", "faircall", "serve", *port, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=Path.cwd()) as process:
        try:
            said = []
            while (line := process.stderr.readline()) and not line.startswith("Serving on"):
                said.append(line)
            assert line, said
            yield process, line.split()[-1]
        finally:
            process.kill()


def fetch(url, path, body=None, **headers):
    """The status, and the body as JSON or else text."""
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    try:
        data = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        text = response.read().decode()
        is_json = response.headers["Content-Type"].startswith("application/json")
        return response.status, json.loads(text) if is_json else text
    finally:
        connection.close()
