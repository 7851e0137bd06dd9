"""Checks that are too long for the test suite.

python tests/cluster/at_scale.py crashes [--items 200] [--rounds 10] [--start spawn|forkserver]
python tests/cluster/at_scale.py workers [--workers 128]
"""

import argparse
import json
import multiprocessing.forkserver
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
from distributed import Client, LocalCluster

import tensormill

CRASHES = """
import ctypes, os

def load(path):
    number = int(path.stem)
    if number % 2:
        os._exit(9) if number % 4 == 1 else ctypes.string_at(0)
    return {"number": number}
"""
WAITS = """
import os, time

def load(path):
    (path.parents[1] / "pids" / str(os.getpid())).touch()
    time.sleep(4)  # Items this slow each get a task of their own.
    while int(path.stem) and len(os.listdir(path.parents[1] / "pids")) < WORKERS:
        time.sleep(1)
    return {"pid": os.getpid()}
"""


def inputs(folder, count, code):
    (folder / "raw").mkdir()
    for number in range(count):
        (folder / "raw" / f"{number:04}.txt").write_text("x")
    (folder / "my.py").write_text(code)
    return {"inputs": str(folder / "raw"), "function": f"{folder / 'my.py'}:load"}


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "tensormill", *map(str, arguments)], stdout=subprocess.PIPE)


def crashes(folder, options):
    """Every other item crashes its worker, on the LocalCluster of docs/clusters.md."""
    settings = inputs(folder, 2 * options.items, CRASHES)
    dask.config.set({"distributed.worker.multiprocessing-method": options.start})
    if options.start == "forkserver":  # A restart then takes a tenth of the time.
        multiprocessing.set_forkserver_preload(
            ["tensormill.core.build", "tensormill.files.pipeline", "tensormill_cluster.execution.dask_executor"]
        )
        multiprocessing.forkserver.ensure_running()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    for number in range(1, options.rounds + 1):
        began, out = time.monotonic(), folder / f"out{number}"
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
            items = tensormill.build("files", out, client, log_level="error", **settings).items
        failed = sorted((one["key"], one["kind"]) for one in json.loads(command("failures", out, "--json").stdout))
        assert failed == [(f"{odd:04}.txt", "Crash") for odd in range(1, 2 * options.items, 2)], failed
        assert list(tensormill.open_dataset(out)[:]["number"]) == list(range(0, 2 * options.items, 2))
        print(
            f"round {number}: {items.built} built, {items.failed} failed, {time.monotonic() - began:.0f} s", flush=True
        )


def workers(folder, options):
    """Each item waits until every worker has one, under a soft limit of 1,024 open files."""
    settings = inputs(folder, 3 * options.workers, WAITS.replace("WORKERS", str(options.workers)))
    (folder / "pids").mkdir()
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    flags = [f"--{name}={value}" for name, value in settings.items()]
    flags += ["--workers", options.workers, "--memory-limit", "1GB", "--dashboard-address", "127.0.0.1:0"]
    command("build", "files", *flags, "--out-dir", folder / "out").check_returncode()
    used = len(set(tensormill.open_dataset(folder / "out")[:]["pid"]))
    assert used == options.workers, used
    print(f"{used} workers built rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["crashes", "workers"])
    for name, default in {"items": 200, "rounds": 10, "workers": 128}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--start", choices=["spawn", "forkserver"], default="spawn")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        {"crashes": crashes, "workers": workers}[given.check](Path(temporary), given)
