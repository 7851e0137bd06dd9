"""A scheduler and two workers, each in a network namespace that the test makes, joined only to each other."""

import contextlib
import re

import pytest

from cluster.sites.network import Network, address
from commands import finished, wait_until
from made import files

pytestmark = pytest.mark.xdist_group("namespaces")

SCHEDULER = "tcp://10.77.0.1:8786"
QUICK_TO_GIVE_UP = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"}  # the least that Dask takes
WHO_WAITS = """
def load_and_tell(path):
    if path.read_text().startswith("wait"):
        (path.parents[1] / ("holder-" + os.environ.get("NODE", ""))).touch()
    return load(path)
"""


class DaskNetwork(Network):
    """Node 1 has the scheduler and the driver."""

    def python(self, node, *arguments, **options):
        return super().python(node, *arguments, variables=QUICK_TO_GIVE_UP | {"NODE": node}, **options)

    def dask(self, node, *arguments, **options):
        where = ["--host", address(node), "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = self.python(node, "dask", *arguments, *where, **options)
        said = ""
        while not re.search("Scheduler at|Registered to", said):
            line = process.stderr.readline()
            assert line, said
            said += line


@pytest.fixture
def network(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        network = DaskNetwork(stack, tmp_path_factory.mktemp("network"), 3)
        network.dask(1, "scheduler")
        network.dask(2, "worker", SCHEDULER, "--nthreads", "1")
        yield network


def test_a_build_that_loses_touch_with_a_worker_midway_has_the_same_digest(network, build, tmp_path):
    network.dask(3, "worker", SCHEDULER, "--nthreads", "1")
    settings = files.settings(tmp_path, 40, "slow", wait=[20])
    (tmp_path / "tell.py").write_text(files.LOADER + WHO_WAITS)
    arguments = [*files.arguments(tmp_path), "--function", f"{tmp_path / 'tell.py'}:load_and_tell"]
    driver = network.python(1, "tensormill", *arguments, "--cluster", SCHEDULER, "--json")
    (holder,) = wait_until(lambda: list(tmp_path.glob("holder-*")))
    network.ip(1, f"link set to{holder.name[-1]} down")
    wait_until(lambda: len(list(tmp_path.glob("holder-*"))) == 2)
    (tmp_path / "go").touch()
    ran = finished(driver)
    assert ran.code == 0, ran.stderr
    assert (ran.json["items"]["built"], ran.json["rows"]) == (40, 40)
    assert ran.json["digest"] == build("files", tmp_path / "local", **settings).digest


def test_a_worker_that_cannot_see_the_store_is_named_by_the_check_and_by_the_build(network, tmp_path):
    files.settings(tmp_path)
    unmounted = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path / "raw"]
    network.dask(3, "worker", SCHEDULER, "--nthreads", "1", through=unmounted)
    check = ["cluster", "check", SCHEDULER, "--inputs", tmp_path / "raw", "--out-dir", tmp_path]
    for command in (check, [*files.arguments(tmp_path), "--cluster", SCHEDULER]):
        ran = finished(network.python(1, "tensormill", *command))
        assert ran.code == 1
        assert re.search(rf"worker tcp://10.77.0.3:\d+ cannot see the input {tmp_path}/raw/", ran.stderr)
        assert "10.77.0.2" not in ran.stderr
    assert files.calls(tmp_path) == []
