"""Builds on a real one-node Slurm, which these tests start and stop."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import psutil
import pytest

import needs
import servers
from commands import cli, finished, started, wait_until
from made import files, positions
from tensormill_cluster.jobqueue.profile import examples

pytestmark = pytest.mark.xdist_group("slurm")

GATED = """
import os
import time
from pathlib import Path

from tensormill.positions.pipeline import Positions


class Gated(Positions):
    '''The batch with the middle item says which job has it, and waits for a file.'''

    def items(self):
        items = list(super().items())
        self.middle = items[len(items) // 2].key
        return items

    def process_batch(self, batch):
        if any(item.key == self.middle for item in batch):
            Path("holder-" + os.environ["SLURM_JOB_ID"]).touch()
            while not Path("go").exists():
                time.sleep(0.05)
        return super().process_batch(batch)
"""

RETIRES = """
def retire_and_load(path):
    if path.read_text().startswith("wait"):
        import sys
        from distributed import get_worker

        assert float(os.environ["TENSORMILL_RETIRE_AT"]) - float(os.environ["TENSORMILL_JOB_STARTED"]) == 3600
        os.environ["TENSORMILL_RETIRE_AT"] = "0"
        sys.modules["tensormill_cluster.worker.retirement"].dask_setup(get_worker())
    return load(path)
"""


@pytest.fixture(scope="module", autouse=True)
def slurm():
    script = needs.shared("slurm", "one-node-slurm.sh")
    needs.program("slurmctld")
    needs.need(os.geteuid() == 0, "the one-node Slurm needs root")
    # Not under pytest's own folder, whose path is too long for munge's socket.
    with (
        tempfile.TemporaryDirectory(prefix="slurm-") as folder,
        pytest.MonkeyPatch.context() as patch,
        reserved_pair_of_ports() as port,
    ):
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        try:
            subprocess.run(["bash", script, "up", folder, str(port)], check=True)
            yield
        finally:
            subprocess.run(["bash", script, "down", folder], check=True)


@pytest.fixture(autouse=True)
def no_job_is_left(slurm):
    yield
    left = jobs()
    subprocess.run(["scancel", "--partition=test"], check=True)
    assert left == []


@contextlib.contextmanager
def reserved_pair_of_ports():
    """The daemons bind their ports later, so an abstract socket keeps other runs of these tests off them meanwhile."""
    for port in range(16817, 17817, 2):
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0tensormill-test-slurm-{port}")
                for one in (port, port + 1):
                    with socket.socket() as trial:
                        trial.bind(("127.0.0.1", one))
            except OSError:
                continue
            yield port
            return
    raise OSError("no two ports are free")


def jobs(form="%i"):
    return subprocess.check_output(["squeue", "--noheader", "--format", form], text=True).splitlines()


def profile(folder, **keys):
    keys = {"scheduler": "slurm", "memory": "1GB", "driver_host": "127.0.0.1"} | keys
    (folder / "site.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return folder / "site.toml"


def listening(folder):
    """The addresses on which the jobs' processes listen. They run in the driver's folder."""
    ours = [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]
    return {one.laddr.ip for process in ours for one in process.net_connections() if one.status == "LISTEN"}


def test_positions_with_a_job_cancelled_midway_have_the_digest_of_their_local_run(build, tmp_path):
    settings = positions.settings(tmp_path)
    local = build("positions", tmp_path / "local", **settings)
    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "recipe.json").write_text(json.dumps(settings, default=str))
    flags = ["--config", "recipe.json", "--out-dir", "out", "--dashboard-address", "127.0.0.1:0", "--json"]
    with started(
        "build", "gated.py:Gated", *flags, "--cluster", profile(tmp_path), "--workers", 2, cwd=tmp_path
    ) as run:
        (holder,) = wait_until(lambda: list(tmp_path.glob("holder-*")))
        lost = holder.name.removeprefix("holder-")
        subprocess.run(["scancel", lost], check=True)
        wait_until(lambda: len(now := jobs()) == 2 and lost not in now)
        (tmp_path / "go").touch()
        ran = finished(run)
    assert ran.code == 0, ran.stderr
    assert (ran.json["digest"], ran.json["items"]["built"]) == (local.digest, local.items.built)
    assert f"job {lost} was lost, and another takes its place" in ran.stderr


def test_many_core_jobs_give_the_workers_asked_for_over_tls_and_leave_at_ctrl_c(tmp_path):
    files.settings(tmp_path, wait=[6])
    site = profile(tmp_path, workers_per_job=2, interface="lo", logs=str(tmp_path / "100%j logs"))
    with started(*files.arguments(tmp_path), "--cluster", site, "--workers", 3, cwd=tmp_path) as run:
        link = re.search(r"http://\S+/build", next(line for line in run.stderr if "dashboard" in line))[0]
        wait_until(lambda: files.was_called(tmp_path, 6))
        wait_until(lambda: json.load(urllib.request.urlopen(f"{link}.json"))["workers"] == 3)
        assert sorted(jobs("%C")) == ["1", "2"]
        assert listening(tmp_path) == {"127.0.0.1"}
        scripts = [path.read_text() for path in tmp_path.glob("100%j logs/*/*/job.sh")]
        assert ["tls://127.0.0.1:" in script for script in scripts] == [True, True]
        assert [path.stat().st_mode & 0o077 for path in (tmp_path / "out").rglob("tls-key")] == [0]
        run.send_signal(signal.SIGINT)
        ran = finished(run)
    assert (ran.code, "Traceback" in ran.stderr) == (130, False), ran.stderr


def test_workers_retire_between_tasks_and_a_crash_still_costs_one_item(tmp_path):
    """Item 1 brings its job's retirement forward, and then lasts until that job's successor has been asked for."""
    # The crash comes first, since a later one would repeat item 1 whenever the two share a task.
    files.settings(tmp_path, 40, wait=[1], segfault=[0])
    (tmp_path / "retire.py").write_text(files.LOADER + RETIRES)
    site = profile(tmp_path, walltime="2h", retire_before="1h")
    arguments = [*files.arguments(tmp_path), "--function", f"{tmp_path / 'retire.py'}:retire_and_load"]
    with started(*arguments, "--cluster", site, "--workers", 1, "--json") as run:
        next(line for line in run.stderr if "retires before its walltime" in line)
        (tmp_path / "go").touch()
        ran = finished(run)
    assert (ran.code, ran.json["items"]["built"], ran.json["items"]["failed"]) == (3, 39, 1)
    assert files.calls(tmp_path).count(1) == 1
    assert "was lost" not in ran.stderr


def test_a_wrong_partition_is_refused_in_slurms_words(tmp_path):
    files.settings(tmp_path)
    ran = cli(*files.arguments(tmp_path), "--cluster", profile(tmp_path, queue="nowhere"), expect=2)
    assert "invalid partition specified: nowhere" in ran.stderr
    assert ran.stderr.endswith("Check `queue` in the profile.\n")


def test_a_wrong_python_ends_the_build_with_the_jobs_own_stderr(tmp_path):
    files.settings(tmp_path)
    site = profile(tmp_path, python=str(tmp_path / "old" / "python"))
    with started(*files.arguments(tmp_path), "--cluster", site) as run:
        ran = finished(run)
    assert (ran.code, "Traceback" in ran.stderr) == (1, False)
    assert f"{tmp_path}/old/python: No such file or directory\nMend `python` or `setup`" in ran.stderr


def test_check_passes_the_profile_that_init_writes(tmp_path):
    shutil.copy(examples()["slurm"], tmp_path)
    ran = cli("cluster", "check", "slurm.toml", "--inputs", ".", "--wait", 300, cwd=tmp_path)
    assert [line.partition(":")[0] for line in ran.stdout.splitlines()] == ["ok"] * 5
    assert [path.name for path in tmp_path.iterdir()] == ["slurm.toml"]


def test_check_names_a_node_with_other_versions_and_without_the_store(tmp_path):
    (store := tmp_path / "store").mkdir()
    (store / "a.csv").touch()
    (older := tmp_path / "site" / "zarr-2.0.dist-info").mkdir(parents=True)
    (older / "METADATA").write_text("Name: zarr\nVersion: 2.0\n")
    unmounted = f"""unshare --mount sh -c 'mount -t tmpfs none {store} && exec "$@"' - {sys.executable}"""
    site = profile(tmp_path, python=unmounted, setup=[f"export PYTHONPATH={older.parent}"])
    ran = cli("cluster", "check", site, "--inputs", store / "a.csv", "--wait", 300, cwd=tmp_path, expect=1)
    assert "has zarr 2.0 (the driver has 3." in ran.stderr
    assert f"cannot see the input {store / 'a.csv'}" in ran.stderr


def test_a_job_that_waits_is_no_error(tmp_path):
    site = profile(tmp_path, directives=["--begin=now+1hour"])
    ran = cli("cluster", "check", site, "--wait", 0, cwd=tmp_path)
    assert "ok: the scheduler accepts the job\nwaiting for workers from the queue: 1 job" in ran.stdout


def test_the_drivers_script_stops_the_build_in_time_and_requeues_itself(tmp_path):
    """The commands are stand-ins here, since Slurm's shortest walltime is a minute and a requeue takes two."""
    files.settings(tmp_path, wait=[6])
    stand_ins = {"date": "echo 1000", "squeue": "echo $((1000 + $LEFT_S))", "scontrol": 'echo "scontrol $*"'}
    for name, line in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}")
        (tmp_path / name).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(left_s):
        command = ["bash", examples()["slurm-driver"], *files.arguments(tmp_path), "--workers", "1", "--json"]
        variables = os.environ | {"PATH": path, "SLURM_JOB_ID": "7", "LEFT_S": str(left_s)}
        return subprocess.check_output(command, env=variables, text=True)

    assert run(5).endswith("scontrol requeue 7\n")
    (tmp_path / "go").touch()
    assert json.loads(run(3600))["rows"] == 12


def test_a_cancelled_driver_stops_in_good_order_although_it_gets_sigterm_twice(tmp_path):
    """Slurm signals the script and every process below it, and `timeout` passes its own signal on."""
    (tmp_path / "tensormill").write_text(f"""#!{sys.executable}
import os, signal, sys, time
from tensormill import cli

def build(arguments):
    try:
        os.killpg(0, signal.SIGTERM)
        time.sleep(60)
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("cleaned up", flush=True)

class Late:
    def __del__(self, send=signal.raise_signal, number=signal.SIGTERM):
        send(number)  # By now Python has taken its signal handlers away.

sys.late = Late()
cli._dispatch = build
cli.main()
""")
    (tmp_path / "squeue").write_text("#!/bin/sh\necho NONE")
    for name in ("tensormill", "squeue"):
        (tmp_path / name).chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", examples()["slurm-driver"]]
    ran = subprocess.run(command, env=variables, text=True, capture_output=True, start_new_session=True)
    assert (ran.returncode, ran.stdout) == (130, "cleaned up\n")


def test_jobs_that_see_none_of_the_drivers_folders_build_from_bucket_to_bucket(s3, bucket, tmp_path):
    settings = files.settings(tmp_path, 4, segfault=[2])
    servers.upload(s3, tmp_path / "raw", f"{bucket}/raw")
    hidden = f"""unshare --mount sh -c 'cd / && mount -t tmpfs none "$TMPDIR" && exec "$@"' sh {sys.executable}"""
    site = profile(tmp_path, python=hidden, workers=1, logs=str(tmp_path / "logs"))
    flags = ["--inputs", f"{bucket}/raw", "--function", settings["function"], "--out-dir", f"{bucket}/out"]
    how = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}, "expect": 3}
    ran = cli("build", "files", *flags, "--cluster", site, "--dashboard-address", "127.0.0.1:0", "--json", **how)
    assert ran.json["rows"] == 3 and "0002.txt: crashed its worker: Segmentation fault" in ran.stderr
    kept = "".join(path.read_text() for path in (tmp_path / "logs").rglob("*") if path.is_file())
    assert kept.count("killed by signal 11") == 2  # Dask's own retries do not repeat the crash.
    assert "tls://" in kept and servers.SECRET not in kept and "PRIVATE KEY" not in kept
