"""Headless Chromium, with the network off."""

import os
import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LINKS_TO_NOWHERE = """() => [...new Set([...document.querySelectorAll("a[href^='#']")]
    .map(link => link.getAttribute("href").slice(1).split("?")[0]))].filter(id => !document.getElementById(id))"""


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and os.environ.get("CI") != "true":
        pytest.skip("needs chromium on PATH")
    assert CHROMIUM, "CI must have chromium"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser):
    context = browser.new_context(offline=True, viewport={"width": 1320, "height": 900})
    complaints = []

    def open_in(folder, address=""):
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))
        page.goto((folder / "index.html").as_uri() + address)
        assert page.evaluate(LINKS_TO_NOWHERE) == []
        return page

    yield open_in
    context.close()
    assert complaints == []
