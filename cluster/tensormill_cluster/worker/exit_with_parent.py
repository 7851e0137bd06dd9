"""A preload module that makes workers exit with their parent, and keeps their output out of the driver's JSON."""

import ctypes
import os
import resource
import signal
import sys

from tensormill_cluster.backends.fork_server import OUR_SAFE_PATH

_PR_SET_PDEATHSIG = 1


def dask_setup(worker: object) -> None:
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if os.environ.get("PYTHONSAFEPATH") == OUR_SAFE_PATH:
        del os.environ["PYTHONSAFEPATH"]
    end_with_parent()


def end_with_parent() -> None:
    """Have the kernel kill this process when its parent ends. Dask's own check needs the GIL, which may be held."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
