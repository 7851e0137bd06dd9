"""A scheduler and two workers, each in a network namespace that the test makes, joined only to each other."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import pytest

import needs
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


class Network:
    """Node 1 has the bridge, the scheduler and the driver."""

    def __init__(self, stack):
        self._stack, self._holders = stack, {}
        for node in (1, 2, 3):
            self._holders[node] = self._start(["unshare", "--net", "sh", "-c", "echo; exec sleep 3600"])
            self._holders[node].stdout.readline()
        self.ip(1, "link add name hub type bridge", "address add 10.77.0.1/24 dev hub", "link set hub up")
        for node in (2, 3):
            cable = f"link add name to{node} type veth peer name eth0 netns {self._holders[node].pid}"
            self.ip(1, cable, f"link set to{node} master hub up")
            self.ip(node, f"address add 10.77.0.{node}/24 dev eth0", "link set eth0 up")
        for node in self._holders:
            self.ip(node, "link set lo up")

    def ip(self, node, *commands):
        subprocess.run([*self._inside(node), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def python(self, node, *arguments, through=(), **popen):
        variables = os.environ | QUICK_TO_GIVE_UP | {"NODE": str(node)}
        return self._start([*self._inside(node), *through, sys.executable, "-m", *arguments], env=variables, **popen)

    def dask(self, node, *arguments, **options):
        where = ["--host", f"10.77.0.{node}", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = self.python(node, "dask", *arguments, *where, **options)
        said = ""
        while not re.search("Scheduler at|Registered to", said):
            line = process.stderr.readline()
            assert line, said
            said += line

    def _inside(self, node):
        return ["nsenter", "--net", "--target", str(self._holders[node].pid)]

    def _start(self, command, **popen):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = self._stack.enter_context(subprocess.Popen(command, start_new_session=True, **pipes | popen))
        self._stack.callback(self._end, process)
        return process

    @staticmethod
    def _end(process):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def network():
    for name in ("ip", "unshare", "nsenter"):
        needs.program(name)
    needs.need(subprocess.run(["unshare", "--net", "--mount", "true"]).returncode == 0, "namespaces need root")
    with contextlib.ExitStack() as stack:
        network = Network(stack)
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
