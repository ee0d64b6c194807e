"""A real Chromium. Every page that a test opens is watched for script errors and breaches of the content policy."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.pages import CHROMIUM_FLAGS, SCREENS, Tabs

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """One for each module: while Playwright is up, its event loop keeps other tests from starting their own."""
    # The shell is the same engine without the browser's own interface, and opens a page with a third of the work.
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def tabs(browser):
    with Tabs(browser) as opened:
        yield opened
    assert opened.faults == []


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def page(server, tabs, screen):
    """Signed in as the admin, once at desktop width and once at phone width."""
    return tabs.signed_in(server, screen=screen)
