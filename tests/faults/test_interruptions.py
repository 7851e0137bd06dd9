import os
import signal
import subprocess

import psutil
import pytest

import tensormill
from commands import cli, finished, started, wait_until
from faults import kills
from made import files
from needs import need, program
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.status import status


def waiting_build(folder, *flags, **words):
    """A build that stands still at item 30, until a file named go appears."""
    files.settings(folder, 40, **{"wait": [30]} | words)
    return started(*files.arguments(folder), "--workers", 2, "--json", *flags)


def stands_still(folder):
    return files.was_called(folder, 30) and status(dataset_store(folder / "out")).items.built


def all_gone(family):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, family))


def test_killed_builds_resume_to_the_same_dataset_and_exports(tmp_path):
    landed = kills.run(tmp_path, 4, seed=0)
    assert landed["build"] and landed["export"]


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGTERM, os.killpg)]
)
def test_a_signal_ends_the_build_with_one_line_and_no_orphans(build, tmp_path, number, send):
    with waiting_build(tmp_path, "--log-level", "warning") as process:
        wait_until(lambda: stands_still(tmp_path))
        family = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        ran = finished(process)
        assert (ran.code, ran.stderr) == (130, "tensormill: interrupted. The same command resumes.\n")
        wait_until(lambda: all_gone(family), 20)
    before = status(dataset_store(tmp_path / "out"))
    (tmp_path / "go").touch()
    inputs = files.settings(tmp_path, 40, wait=[30])
    resumed = build("files", **inputs)
    assert before.state == "unfinished" and resumed.items.reused >= before.items.built > 0
    assert resumed.digest == build("files", tmp_path / "fresh", **inputs).digest


def test_workers_end_with_a_killed_driver_and_its_lock_blocks_nothing(build, tmp_path):
    with waiting_build(tmp_path, wait=[], hang=[30]) as process:
        wait_until(lambda: stands_still(tmp_path))
        family = psutil.Process(process.pid).children(recursive=True)
        assert cli("status", tmp_path / "out", "--json").json["state"] == "running"
        assert "another build is running" in cli(*files.arguments(tmp_path), expect=2).stderr
        process.kill()
        wait_until(lambda: all_gone(family), 20)
    assert build("files", **files.settings(tmp_path, 40)).rows == 40


def test_a_finished_dataset_stays_readable_during_the_next_build(build, tmp_path):
    build("files", **files.settings(tmp_path, 20))
    with waiting_build(tmp_path) as process:
        wait_until(lambda: stands_still(tmp_path))
        assert tensormill.open_dataset(tmp_path / "out")[:]["name"].tolist() == [f"{n:04}" for n in range(20)]
        (tmp_path / "go").touch()
        assert finished(process).json["rows"] == 40


def test_an_input_folder_that_goes_away_fails_no_item(build, tmp_path):
    files.settings(tmp_path, 40, wait=[1])
    with started(*files.arguments(tmp_path), "--workers", 1, "--json") as process:
        wait_until(lambda: files.was_called(tmp_path, 1))
        (tmp_path / "raw").rename(tmp_path / "away")
        (tmp_path / "go").touch()
        assert any("could not be found; trying again" in line for line in process.stderr)
        (tmp_path / "away").rename(tmp_path / "raw")
        ran = finished(process)
    assert (ran.code, ran.json["items"]["built"]) == (0, 40)
    assert ran.json["digest"] == build("files", tmp_path / "two workers", **files.settings(tmp_path, 40)).digest


@pytest.fixture
def small_disk(tmp_path):
    """Call it with a size to grow the file system that is mounted at tmp_path / "out"."""
    (folder := tmp_path / "out").mkdir()
    mounted = subprocess.run([program("mount"), "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], capture_output=True)
    need(mounted.returncode == 0, "mounting a small tmpfs needs root")
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_stops_the_build_or_its_export_and_fails_no_item(build, tmp_path, small_disk):
    inputs = files.settings(tmp_path, 40)
    (tmp_path / "my.py").write_text(
        "import numpy as np\ndef load(path): return {'x': np.random.default_rng(int(path.stem)).random(12_500)}"
    )
    command = [*files.arguments(tmp_path), "--export", "hdf5", "--outage-retries", 1, "--json"]
    for size, state in (("1m", "journal.json"), ("6m", "manifest.json")):
        small_disk(size)
        ran = cli(*command, expect=1)
        assert "No space left on device" in ran.stderr and "Traceback" not in ran.stderr
        assert (tmp_path / "out/dataset" / state).exists() and not (tmp_path / "out/data.h5").exists()
    small_disk("40m")
    summary = cli(*command).json
    assert (summary["items"]["reused"], summary["digest"]) == (40, build("files", tmp_path / "fresh", **inputs).digest)
    cli("verify", tmp_path / "out")
