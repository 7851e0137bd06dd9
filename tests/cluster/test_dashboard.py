import re

import psutil
import pytest

import needs
from commands import finished, started, wait_until
from made import files
from tensormill.core.contract.events import ItemFailed
from tensormill.core.driver.dashboard_state import DashboardState
from tensormill.errors import Refused


@pytest.fixture
def browser():
    chromium = needs.program("chromium")
    with needs.module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        yield browser
        browser.close()


def opened(browser, link, errors):
    """A page that may call nothing but its own server."""
    page = browser.new_page()
    page.set_default_timeout(180_000)
    page.on("pageerror", errors.append)
    page.route(lambda url: not url.startswith(link.rpartition("/")[0]), lambda route: route.abort())
    page.goto(link)
    return page


@pytest.mark.xdist_group("chromium")
def test_chromium_sees_a_build_advance_and_a_reason_with_html_as_text(browser, tmp_path):
    files.settings(tmp_path, 30, raise_=[0])
    gated = "def gated(path):\n    while int(path.stem) >= int((Path(HOME) / 'open').read_text() or 0):\n"
    gated += "        time.sleep(0.02)\n    time.sleep(0.6)\n    return load(path)\n"
    (tmp_path / "gated.py").write_text(f"{files.LOADER}\nHOME = {str(tmp_path)!r}\n{gated}")
    (tmp_path / "open").write_text("5")
    errors, arguments = [], [*files.arguments(tmp_path), "--function", f"{tmp_path / 'gated.py'}:gated"]
    with started(*arguments, "--workers", 2) as process:
        dashboard, progress = re.findall(r"http://\S+", next(line for line in process.stderr if "dashboard" in line))
        page = opened(browser, progress, errors)
        page.on("console", lambda message: errors.append(message.text))
        first = wait_until(lambda: int(page.inner_text(".done")))
        assert page.inner_text(".failures tr:nth-child(2)").split("\t") == [
            *("files", "0000.txt", "ValueError: bad <b>bytes</b>")
        ]
        assert page.locator(".failures b").count() == 0
        (tmp_path / "open").write_text("29")
        wait_until(lambda: int(page.inner_text(".done")) > first)
        expected = ("of 30 items", r"[\d.]+ items/s", r"ETA \d", "process\t")
        wait_until(lambda: all(re.search(words, page.inner_text(".stage")) for words in expected))
        assert errors == []

        status = opened(browser, dashboard, errors)
        status.wait_for_selector("canvas")
        names = "Bokeh.documents.flatMap(d => [...d.all_models]).flatMap(model => model.data?.name ?? [])"
        status.wait_for_function(f"{names}.includes('files')")

        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        listening = [one.laddr.ip for each in family for one in each.net_connections() if one.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        (tmp_path / "open").write_text("30")
        assert finished(process).code == 3
    page.wait_for_selector("text=the build has ended")


def test_the_board_keeps_the_latest_failures_short_and_fit_to_send():
    board = DashboardState("out")
    for number in range(100):
        board(ItemFailed("files", f"caf\udce9-{number}", "x" * 10_000))
    failures = board.snapshot()["failures"]
    assert len(failures) == 10
    assert failures[0] == ["files", r"caf\udce9-99", "x" * 500 + "..."]


def test_a_performance_report_names_the_stage_and_replaces_only_an_earlier_one(build, tmp_path):
    settings, report = files.settings(tmp_path), tmp_path / "report.html"
    build("files", performance_report=report, **settings)
    names = re.search(r'\["name",\[("files.*?)\]', report.read_text())[1]
    assert set(names.split(",")) == {'"files"'}
    build("files", tmp_path / "again", performance_report=report, **settings)
    with pytest.raises(Refused, match="not an earlier report"):
        build("files", performance_report=tmp_path / "my.py", **settings)
    with pytest.raises(Refused, match="a folder that exists"):
        build("files", performance_report=tmp_path / "no" / "report.html", **settings)
