"""Chromium for the browser tests, which run by their own command: ``pytest tests/browser``.

Set CHROMIUM to use a browser that is not on PATH, and SCREENSHOTS to a folder to keep pictures.
"""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def browser():
    executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if executable is None:
        pytest.fail("Put chromium on PATH, or set CHROMIUM to the browser's path.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=FLAGS)


def watched_page(browser):
    """Yield a page, and then fail if it asked for anything beyond this machine."""
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    def is_outside(url):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and parts.hostname != "127.0.0.1"

    context = browser.new_context(viewport={"width": 1280, "height": 1000})
    context.set_default_timeout(60_000)
    context.route(is_outside, refuse)
    yield context.new_page()
    context.close()
    assert not outside


page = pytest.fixture(watched_page, name="page")
module_page = pytest.fixture(watched_page, name="module_page", scope="module")


@pytest.fixture
def screenshot(tmp_path):
    """Return a function that saves a picture of a page or a locator under a name."""
    folder = Path(os.environ.get("SCREENSHOTS", tmp_path))
    return lambda target, name, **options: target.screenshot(path=folder / f"{name}.png", **options)
