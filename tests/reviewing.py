"""A review server for tests, on a thread of its own."""

import asyncio
import http.client
import json
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import faircall
from faircall.review.server import serving
from faircall.review.session import Session


class Client:
    def __init__(self, address):
        self.address = address
        self.parts = urlsplit(address)

    def send(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.parts.port, timeout=60)
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def ask(self, name, status=200, **body):
        secret = f"Bearer {self.parts.fragment}"
        response = self.send("POST", f"/api/{name}", json.dumps(body), Authorization=secret)
        assert response.status == status, response.text
        return json.loads(response.text)

    def label(self, case, expected, status=200, **more):
        named = {"id": case["id"], "version": case["version"]}
        return self.ask("label", status, **named, expected=expected, **more)


@contextmanager
def reviewing(definition, **options):
    server = serving(Session(faircall.load(definition), **options))
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield Client(asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result())
    finally:
        asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def rows(name="cases.jsonl"):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]
