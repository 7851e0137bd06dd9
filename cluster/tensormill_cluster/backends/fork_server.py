"""Fork local workers from one process that has imported what they need.

That process does its importing while the driver does its own, so workers are ready as soon as the scheduler
is, and one that crashes is back at once. This module imports no Dask, since it must start first.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence

from tensormill_cluster import dask_compat
from tensormill_cluster.worker.cores import thread_variables

WORKER_ENVIRONMENT = {
    # Dask's own trim threshold of 64 KiB makes array code spend half its time in page faults.
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    **thread_variables(1),
}
OUR_SAFE_PATH = "tensormill"
"""Our value for PYTHONSAFEPATH, which stops files in the current folder from shadowing libraries in a worker."""

_our_server_pids: list[int | None] = []


def uses_linux_features() -> bool:
    """Return whether workers may rely on Linux. TENSORMILL_START_METHOD=spawn forces the way of other systems."""
    return sys.platform == "linux" and os.environ.get("TENSORMILL_START_METHOD") != "spawn"


@contextlib.contextmanager
def fork_server(modules: Sequence[str] = (), cores: int = 1) -> Iterator[str]:
    """Start a fork server that imports `modules`, and yield the multiprocessing start method for workers.

    A nested block reuses the outer block's server. Workers are spawned instead where forking is unsafe, as on macOS,
    or if the user's own code has started the one fork server that a process can have.
    """
    defaults = {"PYTHONHASHSEED": "6640", "PYTHONSAFEPATH": OUR_SAFE_PATH}
    variables = {name: os.environ.get(name, value) for name, value in defaults.items()}
    if (pid := dask_compat.fork_server_pid()) and pid in _our_server_pids:
        yield "forkserver"
        return
    if pid or not uses_linux_features():
        with environment({"PYTHONSAFEPATH": variables["PYTHONSAFEPATH"]}):
            yield "spawn"
        return
    preloaded = [*dask_compat.LATE_WORKER_IMPORTS, "tensormill_cluster.execution.dask_executor", *modules]
    variables |= WORKER_ENVIRONMENT | thread_variables(cores)
    with dask_compat.fork_server_preload([*preloaded, "tensormill_cluster.worker.fork_template"]):
        try:
            with environment(variables), _sigint_blocked():
                dask_compat.start_fork_server()
            _our_server_pids.append(dask_compat.fork_server_pid())
            yield "forkserver"
        finally:
            _our_server_pids.clear()
            dask_compat.stop_fork_server()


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
def _sigint_blocked() -> Iterator[None]:
    """Block SIGINT for a while. Child processes inherit the mask, so Ctrl-C reaches only the driver."""
    dask_compat.start_resource_tracker()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
