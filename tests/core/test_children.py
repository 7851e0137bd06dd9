"""A function may start processes, and they do not outlive it."""

import multiprocessing

import psutil
import pytest

import tensormill
from commands import wait_until

POOLS = """
import concurrent.futures, multiprocessing
def square(x): return x * x
def load(path):
    with multiprocessing.Pool(1) as pool:
        forked = sum(pool.map(square, range(4)))
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return {"forked": forked, "spawned": sum(pool.map(square, range(4)))}
"""
LEAVES_A_CHILD = """
import os, subprocess
def load(path):
    child = subprocess.Popen(["sh", "-c", "sleep 300 & echo $!; wait"], stdout=subprocess.PIPE)
    path.with_suffix(".pid").write_bytes(child.stdout.readline())
    {then}
    return dict(v=1)
"""


@pytest.fixture
def build_with(build, tmp_path):
    def run(function, **options):
        (tmp_path / "a.txt").touch()
        if isinstance(function, str):
            (tmp_path / "my.py").write_text(function)
            function = f"{tmp_path}/my.py:load"
        return build("files", inputs=str(tmp_path / "*.txt"), function=function, **options)

    return run


def test_process_pools_work_inside_a_function(build_with, tmp_path):
    build_with(POOLS)
    assert tensormill.open_dataset(tmp_path / "out")[0] == {"forked": 14, "spawned": 14}


def test_a_pool_can_run_a_function_from_a_script_or_notebook(build_with, tmp_path):
    script = {"__name__": "__main__", "multiprocessing": multiprocessing}
    exec(
        "def start(k):\n global K\n K = k\ndef times(x): return K * x\n"
        "def load(path):\n with multiprocessing.Pool(1, start, [3]) as pool: return {'v': pool.apply(times, [2])}",
        script,
    )
    build_with(script["load"])
    assert tensormill.open_dataset(tmp_path / "out")[0] == {"v": 6}


@pytest.mark.parametrize(("then", "options"), [("child.wait()", {"item_timeout": 0.5}), ("os._exit(3)", {}), ("", {})])
def test_children_end_with_a_timeout_a_crash_or_the_build(build_with, tmp_path, then, options):
    summary = build_with(LEAVES_A_CHILD.format(then=then), **options)
    assert summary.items.failed == bool(then)
    wait_until(lambda: has_ended(int((tmp_path / "a.pid").read_text())))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
