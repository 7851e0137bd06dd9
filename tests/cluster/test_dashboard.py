import itertools
import re

import psutil
import pytest

import needs
from commands import finished, started, wait_until
from made import files
from tensormill.core.contract.events import ItemFailed, Progress
from tensormill.core.driver.dashboard_state import DashboardState
from tensormill.dataset.ledger import FAILED, Outcome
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
def test_chromium_sees_status_advance_and_follows_its_link_to_the_build_page(browser, tmp_path):
    files.settings(tmp_path, 30, raise_=[0])
    gated = "def gated(path):\n    while int(path.stem) >= int((Path(HOME) / 'open').read_text() or 0):\n"
    gated += "        time.sleep(0.02)\n    time.sleep(0.3)\n    return load(path)\n"
    (tmp_path / "gated.py").write_text(f"{files.LOADER}\nHOME = {str(tmp_path)!r}\n{gated}")
    (tmp_path / "open").write_text("5")
    errors, arguments = [], [*files.arguments(tmp_path), "--function", f"{tmp_path / 'gated.py'}:gated"]
    with started(*arguments, "--workers", 2) as process:
        dashboard, progress = re.findall(r"http://\S+", next(line for line in process.stderr if "dashboard" in line))
        page = opened(browser, dashboard, errors)

        def shown():
            """The items done, in the top bar and on Dask's own progress bar."""
            models = "[...(d.all_models ?? d._all_models.values())]"  # The lowest bokeh has only the second.
            bars = f"Bokeh.documents.flatMap(d => {models}).flatMap(model => model.data?.done ?? [])"
            texts = [page.inner_text("#tensormill-build"), *page.evaluate(f"window.Bokeh ? {bars} : []")]
            return [int(found[1]) for text in texts if (found := re.search(r"(\d+) / 30", text))]

        first = wait_until(lambda: len(now := shown()) == 2 and min(now) and max(now))
        (tmp_path / "open").write_text("29")
        wait_until(lambda: min(shown()) > first)
        page.click("#tensormill-build")
        page.wait_for_url(progress)
        page.on("console", lambda message: errors.append(message.text))
        cells = page.inner_text(".failures tr:nth-child(2)").split()
        assert " ".join(cells) == "files 0000.txt ValueError: bad <b>bytes</b>"
        page.click("summary")
        assert 'raise ValueError("bad <b>bytes</b>")' in page.inner_text(".failures pre")
        assert page.locator(".failures b").count() == 0
        expected = ("of 30 items", r"[\d.]+ items/s", r"ETA \d", "process\t", "Throughput")
        wait_until(lambda: all(re.search(words, page.inner_text(".stage")) for words in expected))
        wait_until(lambda: re.search(r"0029.txt\t[\d.]+ s", page.inner_text(".workers")))
        assert page.is_visible(".failures pre")
        assert errors == []

        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        listening = [one.laddr.ip for each in family for one in each.net_connections() if one.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        (tmp_path / "open").write_text("30")
        assert finished(process).code == 3
    page.wait_for_selector("text=the build has ended")


def test_the_page_keeps_the_latest_failures_short_and_fit_to_send():
    board = DashboardState("out")
    for number in range(100):
        board(ItemFailed("files", f"caf\udce9-{number}", Outcome(FAILED, reason="x" * 10_000)))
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


def test_a_long_stage_keeps_few_samples_that_cover_it_evenly():
    state = DashboardState("out")
    for second in range(20_000):
        state(Progress("files", second, 10**6, float(second)))
    times = [at for at, _ in state.snapshot()["stages"][0]["samples"]]
    assert 50 <= len(times) <= 121 and times[-1] > 19_000
    assert max(after - before for before, after in itertools.pairwise(times)) < 1000
