"""Fixtures that open a page in headless Chromium or Firefox, by its file:// URL."""

import os
import shutil

import pytest


def find_browser(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is absent")
    return path


@pytest.fixture(scope="module")
def browser():
    chromium = find_browser("chromium", "chromium-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def open_page(browser, tmp_path):
    """Open view.html, and check afterwards that it raised no error and fetched nothing."""
    errors = []

    def record_dialog(dialog):
        errors.append(dialog.message)
        dialog.dismiss()

    def record_request(request):
        if not request.is_navigation_request():
            errors.append(request.url[:80])

    def open_page(width=840, height=480, **settings):
        viewport = {"width": width, "height": height}
        page = browser.new_page(viewport=viewport, offline=True, **settings)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", record_dialog)
        page.on("request", record_request)
        page.goto((tmp_path / "view.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not errors


@pytest.fixture
def firefox(tmp_path):
    """A Marionette session. Playwright cannot drive the Firefox of a distribution."""
    path = find_browser("firefox-esr", "firefox")
    from marionette_driver.marionette import Marionette

    preferences = {"network.dns.disabled": True, "fission.autostart": False}
    paths = {"workspace": tmp_path, "gecko_log": str(tmp_path / "gecko.log")}
    client = Marionette(bin=path, port=0, headless=True, prefs=preferences, **paths)
    try:
        client.start_session()
        yield client
    finally:
        client.instance.close(clean=True)
