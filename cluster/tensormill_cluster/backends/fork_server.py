"""Fork local workers from one process that has imported what they need.

That process does its importing while the driver does its own, so workers are ready as soon as the scheduler
is, and one that crashes is back at once. This module imports no Dask, since it must start first.
"""

import contextlib
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

WORKER_ENVIRONMENT = {
    # Dask's own trim threshold of 64 KiB makes array code spend half its time in page faults.
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
OUR_SAFE_PATH = "tensormill"
"""As PYTHONSAFEPATH, this keeps files in the current folder from standing in for libraries."""

_DASK_MODULES = (
    "distributed.http.statics",
    "tornado.platform.asyncio",
    "numpy.ma",
    "tensormill_cluster.execution.dask_executor",
)
_ours: list[int | None] = []


@contextlib.contextmanager
def fork_server(modules: Sequence[str] = ()) -> Iterator[str]:
    """Gives multiprocessing's start method for workers. Inside another such block it adds nothing.

    A process has one fork server, so if the user's own code has started that, workers are spawned.
    """
    server: Any = multiprocessing.forkserver._forkserver
    if sys.platform != "linux" or server._forkserver_pid is not None:
        yield "forkserver" if server._forkserver_pid in _ours else "spawn"
        return
    preloaded = server._preload_modules
    server.set_forkserver_preload([*_DASK_MODULES, *modules, "tensormill_cluster.worker.fork_template"])
    defaults = {"PYTHONHASHSEED": "6640", "PYTHONSAFEPATH": OUR_SAFE_PATH}
    try:
        with environment({n: os.environ.get(n, v) for n, v in defaults.items()} | WORKER_ENVIRONMENT), _deaf():
            server.ensure_running()
        _ours.append(server._forkserver_pid)
        yield "forkserver"
    finally:
        _ours.clear()
        server.set_forkserver_preload(preloaded)
        if server._forkserver_pid is not None:
            os.kill(server._forkserver_pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                server._stop()


@contextlib.contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set these variables for a while (None unsets), and then put back what they were."""
    before = {name: os.environ.get(name) for name in values}
    try:
        _set(values)
        yield
    finally:
        _set(before)


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def _deaf() -> Iterator[None]:
    """Processes inherit this mask, so Ctrl-C reaches the driver alone."""
    multiprocessing.resource_tracker.ensure_running()  # starting it would unblock SIGINT
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
