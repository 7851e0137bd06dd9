"""Worker processes on this machine, one thread each, on loopback only."""

import contextlib
import logging
import multiprocessing.resource_tracker
import multiprocessing.spawn
import os
import signal
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask
import psutil
from dask.system import cpu_count
from distributed import Client, LocalCluster
from distributed.core import Status
from distributed.system import memory_limit

from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT, environment, fork_server
from tensormill_cluster.dashboard.links import dashboard_link
from tensormill_cluster.dashboard.on_demand import DashboardOnDemand
from tensormill_cluster.execution.blame import Witness
from tensormill_cluster.request import Cluster, ClusterError, Request

WORKER_CONFIG = {
    # Tasks hold no Dask data, so there is nothing to spill, and a paused worker would never wake.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # So that a user's code may start processes of its own.
    "distributed.worker.daemon": False,
    # A task that finds its own breadcrumb returns at once, so a crash does not repeat this often.
    "distributed.scheduler.allowed-failures": 10,
}

_LOCAL_CONFIG = {
    # Without this, LocalCluster forgets a worker that crashes often, and then waits for ever.
    "distributed.deploy.lost-worker-timeout": "1h",
    # An item may hold the GIL for as long as its time limit allows.
    "distributed.scheduler.worker-ttl": None,
    # Each server's clock would otherwise take the GIL from the work fifty times a second.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.disk": False,
}


@contextlib.contextmanager
def local_cluster(request: Request) -> Iterator[Cluster]:
    workers = request.workers or min(cpu_count(), request.most_workers or cpu_count())
    variables = dask.config.get("distributed.nanny.pre-spawn-environ") | WORKER_ENVIRONMENT
    config = WORKER_CONFIG | _LOCAL_CONFIG | {"distributed.nanny.pre-spawn-environ": variables}
    config["distributed.worker.profile.enabled"] = request.performance_report is not None
    with (
        fork_server() as method,
        dask.config.set(config | {"distributed.worker.multiprocessing-method": method}),
        quiet(request.verbose),
        _main_module_hidden(),
        # A nanny sets its worker's variables in our own process, and leaves them there.
        environment({name: os.environ.get(name) for name in [*variables, "PYTHONHASHSEED"]}),
        ThreadPoolExecutor(1) as starter,
    ):
        multiprocessing.resource_tracker.ensure_running()  # starting it would unblock SIGINT in `_start`
        starting = starter.submit(_start, request, workers)
        try:
            cluster, client = starting.result()
            yield Cluster(client, workers, dashboard_link(cluster.scheduler))
        finally:
            if starting.exception() is None:
                _stop(*starting.result())


@contextlib.contextmanager
def quiet(verbose: bool) -> Iterator[None]:
    """Keep Dask's logs off the terminal: crashes are expected here, and are reported with their item."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado", "bokeh", "asyncio")]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in () if verbose else loggers:
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        for logger, (handlers, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate


def _start(request: Request, workers: int) -> tuple[Any, Any]:
    # Threads and processes inherit this mask, so Ctrl-C reaches the driver's main thread and nothing else.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=request.dashboard_address or "127.0.0.1:8787",
            scheduler_kwargs={"dashboard": False},
            worker_dashboard_address=None,
            memory_limit=request.memory_limit or memory_limit() // workers,
            silence_logs=logging.INFO if request.verbose else logging.CRITICAL,
            preload=["tensormill_cluster.worker.exit_with_parent"],
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise ClusterError(f"The local cluster did not start: {error.__cause__ or error}") from error
    DashboardOnDemand(cluster.scheduler)
    for nanny in cluster.workers.values():
        Witness(request.shared_folder).watch(nanny)
        nanny.periodic_callbacks["monitor"].stop()  # each would measure this same process, twice a second
    return cluster, Client(cluster, set_as_default=False)


def _stop(cluster: Any, client: Any) -> None:
    """Kill the workers rather than wait for them: what they have not committed is not wanted."""
    for nanny in list(cluster.workers.values()):
        nanny.status = Status.closing_gracefully
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid := nanny.pid:
                worker = psutil.Process(pid)
                for process in (*worker.children(recursive=True), worker):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
    with contextlib.suppress(TimeoutError):
        client.close(timeout=5)
        cluster.close(timeout=5)


@contextlib.contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Stop workers from importing the user's script, so that it needs no `__main__` guard.

    What the script defines reaches them through cloudpickle instead.
    """
    original = multiprocessing.spawn.get_preparation_data

    def without_main(name: str) -> dict[str, Any]:
        data = original(name)
        if name.startswith("Dask Worker"):
            return {key: value for key, value in data.items() if not key.startswith("init_main")}
        return data

    multiprocessing.spawn.get_preparation_data = without_main
    try:
        yield
    finally:
        multiprocessing.spawn.get_preparation_data = original
