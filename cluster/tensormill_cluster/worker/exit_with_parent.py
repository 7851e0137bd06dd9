"""A preload module that makes workers exit with their parent, and keeps their output out of the driver's JSON."""

import ctypes
import multiprocessing
import os
import resource
import signal
import subprocess
import sys

from tensormill_cluster.backends.fork_server import OUR_SAFE_PATH, uses_linux_features

_PR_SET_PDEATHSIG = 1

_WATCHER = """
import os, select, sys
worker = int(sys.argv[1])
while os.getppid() == worker:
    if select.select([0], [], [], 0.5)[0] and os.getppid() == worker:
        os.kill(worker, 9)
"""
"""A program that kills its parent, the worker, when its stdin ends, and that exits when the worker does."""


def dask_setup(worker: object) -> None:
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if os.environ.get("PYTHONSAFEPATH") == OUR_SAFE_PATH:
        del os.environ["PYTHONSAFEPATH"]
    end_with_parent()


def end_with_parent() -> None:
    """Have this process killed when its parent ends. Dask's own check needs the GIL, which may be held."""
    if uses_linux_features():
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    elif parent := multiprocessing.parent_process():
        command = [sys.executable, "-I", "-S", "-c", _WATCHER, str(os.getpid())]
        subprocess.Popen(command, stdin=parent.sentinel, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
