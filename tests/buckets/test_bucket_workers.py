"""Real processes: workers that share no folder with the driver or with each other, and builds that are killed."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import needs
import servers
from commands import cli
from faults import kills
from made import episodes, files, media
from made import map as mapped

pytestmark = pytest.mark.xdist_group("unshared")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("driver")


@pytest.fixture(scope="module")
def address(s3, home):
    """A scheduler's. Each worker has a private, empty file system where the driver has its files and its $TMPDIR."""
    from distributed import Client, LocalCluster

    needs.need(subprocess.run([needs.program("unshare"), "--mount", "true"]).returncode == 0, "unshare needs root")
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50) as cluster,
        contextlib.ExitStack() as stack,
    ):
        hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$TMPDIR" && exec "$@"', "sh", sys.executable]
        worker = ["-m", "dask", "worker", cluster.scheduler_address, "--nthreads", "1", "--no-dashboard"]
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        for _ in range(2):
            how = {"env": os.environ | {"TMPDIR": str(home)}, "cwd": "/", "stderr": subprocess.DEVNULL}
            process = stack.enter_context(
                subprocess.Popen([*hidden, *worker, *loopback], start_new_session=True, **how)
            )
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
            (home / "seen").touch()
            assert not any(client.run(os.path.exists, str(home / "seen")).values())
        yield cluster.scheduler_address


def build_there(address, home, pipeline, settings, *more, expect=0):
    flags = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
    how = {"env": os.environ | {"TMPDIR": str(home)}, "cwd": home, "expect": expect}
    ran = cli("build", pipeline, *flags, "--cluster", address, "--json", *more, **how)
    assert servers.SECRET not in ran.stdout + ran.stderr
    return ran.json


@pytest.mark.parametrize(
    ("pipeline", "make", "remote"),
    [("episodes", episodes.settings, "store"), ("map", mapped.settings, "rows"), ("media", media.settings, "manifest")],
)
def test_the_digest_and_the_exports_are_the_local_ones(
    quick, s3, bucket, address, home, tmp_path, pipeline, make, remote
):
    (raw := tmp_path / "raw").mkdir()
    local = quick(pipeline, **(settings := make(raw)))
    settings[remote] = str(settings[remote]).replace(str(raw), servers.upload(s3, raw, f"{bucket}/raw"))
    assert build_there(address, home, pipeline, settings, "--out-dir", f"{bucket}/out")["digest"] == local.digest
    copy = servers.download(s3, f"{bucket}/out", tmp_path / "copy")
    for path in (tmp_path / "out").rglob("*.npz"):
        assert (copy / path.relative_to(tmp_path / "out")).read_bytes() == path.read_bytes()
    assert not any(servers.SECRET.encode() in path.read_bytes() for path in copy.rglob("*") if path.is_file())


def test_a_crash_and_a_hang_are_blamed_on_their_items(s3, bucket, address, home, tmp_path):
    settings = files.settings(tmp_path, 6, segfault=[1], hang=[4])
    settings["inputs"] = servers.upload(s3, tmp_path / "raw", f"{bucket}/raw")
    summary = build_there(address, home, "files", settings, "--out-dir", f"{bucket}/out", "--item-timeout", 2, expect=3)
    found = {one["key"]: one["reason"] for one in cli("failures", f"{bucket}/out", "--json", expect=None).json}
    assert found.keys() == {"0001.txt", "0004.txt"} and summary["rows"] == 4
    assert "SIGSEGV" in found["0001.txt"] and "timed out" in found["0004.txt"]


def test_a_killed_build_resumes_to_the_same_results(s3, tmp_path):
    trial = kills.BucketTrial(tmp_path, s3)
    trial.kill("build", 0.3)
    trial.finish()
