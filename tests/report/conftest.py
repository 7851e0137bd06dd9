import pytest

import needs
from tensormill.report.page import write_report


@pytest.fixture(scope="module")
def browser():
    chromium = needs.program("chromium")
    with needs.module("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    """Write a dataset's report and open it. The test fails if the page asks for anything or logs anything."""
    context, complaints = browser.new_context(offline=True), []

    def run(out_dir, **options):
        page, address = context.new_page(), write_report(out_dir, **options).path.as_uri()
        page.on("request", lambda request: request.url.startswith((address, "data:")) or complaints.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("script, marquee").count() == 0
        return page

    yield run
    context.close()
    assert not complaints
