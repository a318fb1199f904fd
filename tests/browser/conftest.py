import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.viewer import Viewer


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "Chromium is not on the PATH. `make test-browser` installs it."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def context(browser):
    size = {"width": 1400, "height": 1000}
    with browser.new_context(offline=True, viewport=size, service_workers="block") as context:
        yield context


@pytest.fixture
def show(context, tmp_path):
    """Opens a file, or the page of a report. Any error, dialog or request of the page fails the test."""
    problems = []

    def open_page(subject, scheme="light"):
        if hasattr(subject, "save_html"):
            subject.save_html(tmp_path / "page.html")
            subject = tmp_path / "page.html"
        page = context.new_page()
        page.emulate_media(color_scheme=scheme)
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
        page.goto(subject.as_uri())
        return Viewer(page)

    yield open_page
    assert not problems
