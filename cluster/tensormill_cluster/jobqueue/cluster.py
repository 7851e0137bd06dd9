"""A scheduler in the driver, and workers that are jobs of a queue."""

import contextlib
import logging
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, SpecCluster, Status

from tensormill_cluster import dask_compat
from tensormill_cluster.backends.attached import close, inspect_workers
from tensormill_cluster.backends.local import WORKER_CONFIG, quiet
from tensormill_cluster.backends.machine import open_files_for
from tensormill_cluster.backends.monitor import Monitor
from tensormill_cluster.dashboard.links import dashboard_link
from tensormill_cluster.execution.blame import ExitRecorder
from tensormill_cluster.jobqueue.commands import JobScript, QueueCommands
from tensormill_cluster.jobqueue.job_files import job_files
from tensormill_cluster.jobqueue.job_logs import log_folder
from tensormill_cluster.jobqueue.jobs import JobPool, JobPoolSpec
from tensormill_cluster.jobqueue.keys import temporary_security
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.scripts import make_job
from tensormill_cluster.request import Cluster, ClusterError, JobRefused, Request, StillWaiting
from tensormill_cluster.worker.preflight import Requirements

_DEFAULT_WORKER_TTL_S = 300
_FIRST_LISTING_S = 10.0
_FILES_A_WORKER = 4


@contextlib.contextmanager
def queued_cluster(profile: Profile, request: Request) -> Iterator[Cluster]:
    """Start a scheduler and submit jobs. Yield once the queue has taken one, so that the wait can be watched."""
    profile = replace(profile, memory=request.memory_limit or profile.memory)
    profile = replace(profile, cores_per_worker=request.cores_per_worker or profile.cores_per_worker)
    workers = request.workers or min(profile.workers, request.most_workers or profile.workers)
    security, pool = temporary_security() if profile.tls else Security(), None
    with (
        open_files_for(workers, _FILES_A_WORKER),
        quiet(request.verbose),
        log_folder(profile.logs, request, lambda: pool is not None and pool.had_trouble) as logs,
        _scheduler(profile, request, security) as (scheduler, client),
        job_files(profile, request, security, logs) as (profile, arguments),
    ):
        spec = JobPoolSpec(
            workers, profile.workers_per_job, _job_maker(profile, request, scheduler.address, arguments), logs
        )
        pool = JobPool(QueueCommands(profile.scheduler), spec, request)
        request.say(f"asking {profile.scheduler} for {workers} worker{'s' * (workers > 1)}")
        with _served_by(pool, scheduler, Cluster(client, workers, dashboard_link(scheduler)), request) as cluster:
            yield cluster


@contextlib.contextmanager
def _served_by(pool: JobPool, scheduler: Scheduler, cluster: Cluster, request: Request) -> Iterator[Cluster]:
    """Poll the pool for the length of a block, and then cancel its jobs."""

    def poll() -> None:
        workers = list(scheduler.workers.values())
        # Only a retiring worker is paused, since WORKER_CONFIG disables memory pauses.
        paused = {str(worker.name): worker.status == Status.paused for worker in workers}
        busy = [str(worker.name) for worker in workers if worker.processing or worker.nbytes]
        pool.poll(paused, busy, cluster.demand)

    def wait_for_workers() -> None:
        with contextlib.suppress(StillWaiting):  # Even with no patience, find out whether the job can ever start.
            monitor.wait_until(lambda: pool.was_listed or pool.has_had_workers, pool.state, _FIRST_LISTING_S)
        monitor.wait_until(lambda: pool.has_had_workers, pool.state, request.patience_s)
        # The workers have reached the driver. This checks that the driver can reach them too.
        inspect_workers(cluster.client, list(cluster.client.nthreads())[:1], Requirements.of_driver())

    # Closing the client wakes a driver that waits for a result which no worker is left to compute.
    monitor = Monitor(poll, 0.25, join=True, on_error=cluster.client.close)
    cluster.check, cluster.wait_for_workers, cluster.jobs = monitor.check, wait_for_workers, pool.rows
    try:
        with monitor:
            monitor.wait_until(lambda: pool.accepted, pool.state, None)
            yield cluster
    finally:
        pool.cancel_all()


@contextlib.contextmanager
def _scheduler(profile: Profile, request: Request, security: Security) -> Iterator[tuple[Scheduler, Client]]:
    options = {
        "host": _host(profile),
        "port": 0,
        "protocol": "tls" if profile.tls else "tcp",
        "security": security,
        "dashboard": True,
        "dashboard_address": request.dashboard_address or "127.0.0.1:8787",
    }
    # An item may hold the GIL for its whole time limit. A dead node is found much sooner, by TCP's keepalive.
    ttl_s = request.item_timeout_s and request.item_timeout_s + _DEFAULT_WORKER_TTL_S
    with dask.config.set(WORKER_CONFIG | {"distributed.scheduler.worker-ttl": ttl_s or None}):
        try:
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": options},
                security=security,
                silence_logs=logging.INFO if request.verbose else logging.CRITICAL,
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise ClusterError(
                f"The Dask scheduler did not start on {options['host']}: {error.__cause__ or error}. "
                "Check --dashboard-address, and `driver_host` in the profile."
            ) from error
        with contextlib.ExitStack() as stack:
            stack.callback(close, cluster)
            client = Client(cluster, set_as_default=False)
            stack.callback(close, client)
            client.register_plugin(ExitRecorder(request.shared_folder, request.relay_topic))
            yield cluster.scheduler, client


def _host(profile: Profile) -> str:
    """Return the one address that the scheduler listens on. By default, Dask would listen on all."""
    try:
        if profile.interface and not profile.driver_host:
            return dask_compat.interface_address(profile.interface)
        return socket.gethostbyname(profile.driver_host or socket.gethostname())
    except (OSError, ValueError) as error:
        raise JobRefused(
            f"The driver has no address for workers to call: {error}. Set `interface` or `driver_host` in the profile."
        ) from None


def _job_maker(
    profile: Profile, request: Request, address: str, file_arguments: Sequence[str]
) -> Callable[[str, int], JobScript]:
    arguments = ["--lifetime", str(profile.lifetime_s), "--walltime", str(profile.walltime_s)]
    arguments += ["--modules", str(Path(sys.path[0]).absolute()), *["--profiled"] * bool(request.performance_report)]
    return partial(make_job, profile, address, arguments=[*arguments, *file_arguments])
