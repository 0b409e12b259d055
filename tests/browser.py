"""Real Chromium for the pages' tests. A test file imports the `page` fixture from here.

The fixture fails a test on a console error, an uncaught exception, or a request that leaves
loopback or `file:`. A test that expects a complaint removes it from `page.complaints`.
"""

import asyncio
import atexit
import functools
import shutil
from urllib.parse import urlsplit

import pytest

CHROMIUM = shutil.which("chromium")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]


@functools.cache
def _launched():
    from playwright.sync_api import sync_playwright

    playwright = sync_playwright().start()
    browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
    loop = asyncio.get_running_loop()

    @atexit.register
    def close():
        asyncio._set_running_loop(loop)
        browser.close()
        playwright.stop()

    return browser, loop


def _stays_here(url):
    parts = urlsplit(url)
    local = parts.hostname in ("127.0.0.1", "localhost", "::1")
    return local or parts.scheme in ("file", "data", "blob", "about")


@pytest.fixture
def page():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH. Install Debian's `chromium` to test the pages.")
    browser, loop = _launched()
    asyncio._set_running_loop(loop)
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(20_000)
    complaints = []

    def refuse(route):
        complaints.append(f"A request left this machine: {route.request.url}")
        route.abort()

    context.route(lambda url: not _stays_here(url), refuse)
    context.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    context.on("weberror", lambda error: complaints.append(str(error.error)))
    opened = context.new_page()
    opened.complaints = complaints
    yield opened
    context.close()
    # Playwright needs its loop marked as running, but that would break a later `asyncio.run`.
    asyncio._set_running_loop(None)
    assert complaints == []
