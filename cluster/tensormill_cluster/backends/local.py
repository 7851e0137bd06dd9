"""Worker processes on this machine, one thread each, on loopback only."""

import contextlib
import logging
import os
import signal
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import dask
import psutil
from distributed import Client, LocalCluster

from tensormill_cluster import dask_compat
from tensormill_cluster.backends.fork_server import WORKER_ENVIRONMENT, environment, fork_server
from tensormill_cluster.backends.machine import open_files_for, usable_cores, usable_memory
from tensormill_cluster.backends.monitor import Monitor
from tensormill_cluster.backends.no_workers import NoWorkerGuard
from tensormill_cluster.dashboard.links import dashboard_link
from tensormill_cluster.execution.blame import ExitRecorder
from tensormill_cluster.request import Cluster, ClusterError, Request
from tensormill_cluster.worker.cores import thread_variables

WORKER_CONFIG = {
    # Tasks hold no Dask data, so there is nothing to spill, and a paused worker would never wake.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # A daemon process could not start children, and a user's code may need to.
    "distributed.worker.daemon": False,
    # A restarted task finds its own breadcrumb and returns at once, so these retries do not repeat a crash.
    "distributed.scheduler.allowed-failures": 10,
}

_LOCAL_CONFIG = {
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
    """Start workers on this machine, and kill them when the block ends."""
    cores = request.cores_per_worker or 1
    room = max(1, usable_cores() // cores)
    workers = request.workers or min(room, request.most_workers or room)
    variables = dask.config.get("distributed.nanny.pre-spawn-environ") | WORKER_ENVIRONMENT | thread_variables(cores)
    config = WORKER_CONFIG | _LOCAL_CONFIG | {"distributed.nanny.pre-spawn-environ": variables}
    config["distributed.worker.profile.enabled"] = request.performance_report is not None
    with (
        open_files_for(workers),
        fork_server(cores=cores) as method,
        dask.config.set(config | {"distributed.worker.multiprocessing-method": method}),
        quiet(request.verbose),
        dask_compat.main_module_hidden(),
        # A nanny sets its worker's variables in our own process, and leaves them there.
        environment({name: os.environ.get(name) for name in [*variables, "PYTHONHASHSEED"]}),
        environment(thread_variables(cores)),  # A nanny prefers our variables to its configuration.
        ThreadPoolExecutor(1) as starter,
    ):
        dask_compat.start_resource_tracker()
        starting = starter.submit(_start, request, workers)
        try:
            local, client = starting.result()
            cluster = Cluster(client, workers, dashboard_link(local.scheduler))
            guard = NoWorkerGuard(cluster, request.say)
            if request.log_folder:
                request.say("what workers print appears here, on stderr")
            with Monitor(lambda: guard.poll(len(local.scheduler.workers)), 1.0, join=False) as monitor:
                cluster.check = monitor.check
                yield cluster
        finally:
            if starting.exception() is None:
                _stop(*starting.result())


@contextlib.contextmanager
def quiet(verbose: bool) -> Iterator[None]:
    """Keep Dask's logs off the terminal: crashes are expected here, and are reported with their item."""
    # Dask gives some of these loggers a handler of their own, so a parent does not silence them.
    names = ["distributed", "distributed.client", "distributed.gc", "tornado", "tornado.application"]
    names += ["bokeh", "asyncio"]
    loggers = [logging.getLogger(name) for name in names]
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


def _start(request: Request, workers: int) -> tuple[LocalCluster, Client]:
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
            memory_limit=request.memory_limit or usable_memory() // workers,
            silence_logs=logging.INFO if request.verbose else logging.CRITICAL,
            preload=["tensormill_cluster.worker.exit_with_parent"],
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise ClusterError(f"The local cluster did not start: {error.__cause__ or error}") from error
    dask_compat.keep_nannies(cluster)
    dask_compat.load_dashboard_on_demand(cluster.scheduler)
    for nanny in cluster.workers.values():
        # A nanny calls `teardown` on its plugins when it closes.
        recorder = nanny.plugins["exit-recorder"] = ExitRecorder(request.shared_folder)
        recorder.setup(nanny)
    return cluster, Client(cluster, set_as_default=False)


def _stop(cluster: LocalCluster, client: Client) -> None:
    """Kill the workers rather than wait for them, since work that they have not committed is discarded anyway."""
    for nanny in list(cluster.workers.values()):
        nanny.close_gracefully()  # This stops the nanny from restarting its worker.
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid := nanny.pid:
                worker = psutil.Process(pid)
                for process in (*worker.children(recursive=True), worker):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
    with contextlib.suppress(TimeoutError):
        client.close(timeout=5)
        cluster.close(timeout=5)
