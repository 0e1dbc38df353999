import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import HUNG_SECONDS, require

expect.set_options(timeout=1000 * HUNG_SECONDS)


@pytest.fixture(scope="module")
def browser():
    require(shutil.which("chromium"), "the page's tests need chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page. It may then neither fail in its script, nor load from another place."""
    faults, contexts = [], []

    def visit(url, **device):
        contexts.append(browser.new_context(**device))
        contexts[-1].set_default_timeout(1000 * HUNG_SECONDS)
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda message: "Security Policy" in message.text and faults.append(message)
        )
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or faults.append(sent))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
