"""Preloaded by local workers: they end with the driver, and what they print does not mix with its JSON."""

import ctypes
import os
import resource
import signal
import sys

_PR_SET_PDEATHSIG = 1


def dask_setup(worker: object) -> None:
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    if sys.platform == "linux":  # Dask's own watch on the parent needs the GIL, which a hung item may hold
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
