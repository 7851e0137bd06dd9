"""Time a call or a whole command, and describe the result."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]

_CLUSTER_START = """
import pathlib, sys, time
from tensormill.core.contract.options import RunOptions
from tensormill.core.driver.session import Session
from tensormill.store.folder import Folder
with Session(Folder(pathlib.Path(sys.argv[1])), RunOptions(workers=2, dashboard_address="127.0.0.1:0")) as session:
    start = time.perf_counter()
    session.cluster()
    print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Figure:
    """`met` is None where there is no target. `how` gives the numbers behind the value."""

    what: str
    value: str
    how: str = ""
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Run:
    """Peak resident memory is of the command's own process, and of the largest process below it."""

    wall_s: float
    cpu_s: float
    driver_mb: float
    worker_mb: float
    stdout: str
    stderr: str

    @property
    def peak_mb(self):
        return max(self.driver_mb, self.worker_mb)


def at_least(what, value, target, how="", unit="x"):
    return Figure(what, f"{value:,.2f}{unit}", how, f">= {target:,g}{unit}", value >= target)


def at_most(what, value, target, how="", unit="x"):
    return Figure(what, f"{value:,.2f}{unit}", how, f"<= {target:,g}{unit}", value <= target)


def best_s(call, repeats=3):
    """The shortest of some runs of a call, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_turns_s(calls, repeats):
    """The shortest run of each call. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [[best_s(call, 1) for call in calls] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def batch_s(reads, batches, repeats=3):
    """Seconds a batch for each way to read, in its quickest pass over all the batches."""

    def one_pass(read):
        for rows in batches:
            read(rows)

    return [pass_s / len(batches) for pass_s in best_in_turns_s([partial(one_pass, read) for read in reads], repeats)]


def quickest_runs(commands, repeats=3):
    """The quickest Run of each command, also in turns. They are given as {the folder it writes: its call}."""
    return [runs[0] for runs in _sorted_runs(commands, repeats)]


def median_runs(commands, repeats=3):
    """As `quickest_runs`, but each command's median Run. `repeats` should be odd."""
    return [runs[repeats // 2] for runs in _sorted_runs(commands, repeats)]


def _sorted_runs(commands, repeats):
    def afresh(folder, command):
        shutil.rmtree(folder, ignore_errors=True)
        os.sync()
        return command()

    rounds = [[afresh(*entry) for entry in commands.items()] for _ in range(repeats)]
    return [sorted(runs, key=lambda run: run.wall_s) for runs in zip(*rounds, strict=True)]


def python(*arguments, expect=0, executable=sys.executable):
    """Run `python ARGUMENTS` from the repository's root, as a whole process."""
    peaks, family, looked_at = {}, [], 0.0
    cpu_before, start = _children_cpu_s(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen([executable, *map(str, arguments)], cwd=ROOT, stdout=stdout, stderr=stderr)
        while process.poll() is None:
            if time.perf_counter() - looked_at > 0.25:
                looked_at = time.perf_counter()
                with contextlib.suppress(psutil.Error):
                    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
                for pid in (process.pid, *family):
                    peaks[pid] = max(peaks.get(pid, 0.0), _peak_mb(pid))
            time.sleep(0.01)
        wall_s = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        texts = stdout.read(), stderr.read()
    if process.returncode != expect:
        raise RuntimeError(f"{arguments} ended with {process.returncode}:\n{texts[1]}")
    driver_mb = peaks.pop(process.pid, 0.0)
    return Run(wall_s, _children_cpu_s() - cpu_before, driver_mb, max(peaks.values(), default=0.0), *texts)


def tensormill(*arguments, expect=0):
    return python("-m", "tensormill", *arguments, expect=expect)


def cluster_start_s(scratch):
    """How long two local workers take to start."""
    return float(python("-c", _CLUSTER_START, scratch).stdout)


def count_files(folder):
    return sum(path.is_file() for path in Path(folder).rglob("*"))


def footprint(what, run, out_dir):
    """Time, memory and file count of one build."""
    how = f"driver {run.driver_mb:,.0f} MB, worker {run.worker_mb:,.0f} MB, {count_files(out_dir):,} files"
    return Figure(what, f"{run.wall_s:.1f} s", how)


def _peak_mb(pid):
    """The kernel's high-water mark where there is one, so that a peak between two looks is not missed."""
    with contextlib.suppress(OSError, StopIteration), open(f"/proc/{pid}/status") as lines:
        return int(next(line for line in lines if line.startswith("VmHWM")).split()[1]) * 1024 / 1e6
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss / 1e6
    return 0.0


def _children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
