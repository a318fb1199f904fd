import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.viewer import Viewer


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session", params=["chromium", "firefox-esr"])
def browser(request, playwright):
    path = shutil.which(request.param)
    assert path, f"{request.param} is not on the PATH. `make test-browser` installs it."
    if request.param == "chromium":
        return playwright.chromium.launch(executable_path=path)
    # This channel drives an ordinary Firefox, through WebDriver BiDi.
    return playwright.firefox.launch(executable_path=path, channel="moz-firefox")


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
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
        page.goto(subject.as_uri())
        return Viewer(page)

    yield open_page
    assert not problems
