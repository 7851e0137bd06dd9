"""Local workers under the limits of their machine, and started as they are on macOS."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from commands import cli, finished, started, wait_until
from made import files
from tensormill_cluster.backends.machine import usable_cores, usable_memory

AS_ON_MACOS = os.environ | {"TENSORMILL_START_METHOD": "spawn"}
TELLS_PID = """
def tell(path):
    if not path.read_text().startswith("plain"):
        (path.parents[1] / f"pid-{os.getpid()}").touch()
    return load(path)
"""


def telling(folder, *flags, **words):
    """The arguments of a build whose odd items leave a file that names their worker's pid."""
    files.settings(folder, 3, **words)
    (folder / "my.py").write_text(files.LOADER + TELLS_PID)
    return [*files.arguments(folder), "--function", f"{folder / 'my.py'}:tell", "--workers", 1, "--json", *flags]


def worker_of(folder):
    return psutil.Process(int(wait_until(lambda: next(folder.glob("pid-*"), None)).name[4:]))


@pytest.mark.parametrize(
    ("groups", "contents"),
    [
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/job_7/memory.max": "300000000",
                "slurm/memory.max": "max",
                "slurm/job_7/cpu.max": "50000 100000",
                "slurm/cpu.max": "max 100000",
            },
        ),
        (
            "4:memory:/job/a\n1:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "300000000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_limits_of_a_jobs_cgroup_count(groups, contents, tmp_path):
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in contents.items()} | {"proc/self/cgroup": groups}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (usable_memory(tmp_path), usable_cores(tmp_path)) == (300_000_000, 1)


def test_the_soft_limit_on_open_files_is_raised_and_a_low_hard_limit_is_explained(tmp_path):
    files.settings(tmp_path)
    arguments = [*files.arguments(tmp_path), "--workers", 4]
    ran = cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160)), expect=1)
    assert "the hard limit is 160 (ulimit -Hn). Have it raised, or give --workers 2." in ran.stderr
    cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 1024)))


def test_spawned_workers_ignore_a_signal_py_and_end_with_a_killed_driver_although_they_hold_the_gil(tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('the wrong signal.py')")
    command = [Path(sys.executable).with_name("tensormill"), *map(str, telling(tmp_path, hang=[2]))]
    with subprocess.Popen(command, cwd=tmp_path, env=AS_ON_MACOS) as driver:
        try:
            wait_until(lambda: driver.poll() is not None or files.was_called(tmp_path, 2))
            assert driver.poll() is None
            worker = worker_of(tmp_path)
            assert "spawn_main" in " ".join(worker.cmdline())
        finally:
            driver.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_spawned_workers_come_back_after_a_crash(tmp_path):
    ran = cli(*telling(tmp_path, segfault=[1]), env=AS_ON_MACOS, expect=3)
    assert (ran.json["items"]["built"], ran.json["items"]["failed"]) == (2, 1)
    assert "SIGSEGV" in ran.stderr


def test_a_pause_beyond_the_time_limit_fails_no_item(tmp_path):
    with started(*telling(tmp_path, "--item-timeout", 3, wait=[1])) as driver:
        paused = [worker_of(tmp_path), psutil.Process(driver.pid)]
        for process in paused:
            process.send_signal(signal.SIGSTOP)
        time.sleep(4.2)
        (tmp_path / "go").touch()
        for process in paused:
            process.send_signal(signal.SIGCONT)
        ran = finished(driver)
    assert (ran.code, ran.json["items"]["built"]) == (0, 3), ran.stderr
