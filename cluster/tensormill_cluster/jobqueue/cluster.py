"""A scheduler in the driver, and workers that are jobs of a queue."""

import contextlib
import json
import logging
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, SpecCluster, Status

from tensormill_cluster import dask_compat
from tensormill_cluster.backends.attached import close, inspect_workers
from tensormill_cluster.backends.local import WORKER_CONFIG, quiet
from tensormill_cluster.backends.monitor import Monitor
from tensormill_cluster.dashboard.links import dashboard_link
from tensormill_cluster.execution.blame import ExitRecorder
from tensormill_cluster.jobqueue.commands import QueueCommands
from tensormill_cluster.jobqueue.jobs import JobPool, JobPoolSpec
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.scripts import make_job
from tensormill_cluster.request import Cluster, ClusterError, JobRefused, Request
from tensormill_cluster.worker.preflight import Requirements

_DEFAULT_WORKER_TTL_S = 300


@contextlib.contextmanager
def queued_cluster(profile: Profile, request: Request) -> Iterator[Cluster]:
    """Start a scheduler, submit jobs, and yield when the first worker arrives. The others join later."""
    profile = replace(profile, memory=request.memory_limit or profile.memory)
    profile = replace(profile, cores_per_worker=request.cores_per_worker or profile.cores_per_worker)
    workers = request.workers or min(profile.workers, request.most_workers or profile.workers)
    security = Security.temporary() if profile.tls else Security()
    with quiet(request.verbose), _scheduler(profile, request, security) as (scheduler, client):
        spec = _pool_spec(profile, request, workers, scheduler.address, security)
        pool = JobPool(QueueCommands(profile.scheduler), spec, request)
        request.say(f"asking {profile.scheduler} for {workers} worker{'s' * (workers > 1)}")
        # Closing the client wakes a driver that waits for a result which no worker is left to compute.
        monitor = Monitor(lambda: pool.poll(_paused_by_worker(scheduler)), 0.25, join=True, on_error=client.close)
        try:
            with monitor:
                monitor.wait_until(lambda: pool.accepted, pool.state, None)
                monitor.wait_until(lambda: pool.has_had_workers, pool.state, request.patience_s)
                # The workers have reached the driver. This checks that the driver can reach them too.
                inspect_workers(client, list(client.nthreads())[:1], Requirements.of_driver())
                yield Cluster(client, workers, dashboard_link(scheduler), monitor.check)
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
            client.register_plugin(ExitRecorder(request.shared_folder))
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


def _pool_spec(profile: Profile, request: Request, workers: int, address: str, security: Security) -> JobPoolSpec:
    """Write the files that jobs need (requirements and TLS keys), and describe the jobs to submit."""
    private = Path(tempfile.mkdtemp(prefix="jobs-", dir=request.shared_folder))  # Only its owner can read it.
    files = {"needs": json.dumps(asdict(Requirements.of_driver(request.inputs, request.shared_folder)))}
    if profile.tls:
        files |= {"tls-ca-file": security.tls_ca_file, "tls-cert": security.tls_worker_cert}
        files["tls-key"] = security.tls_worker_key
    arguments = ["--lifetime", str(profile.lifetime_s), "--modules", str(Path(sys.path[0]).absolute())]
    arguments += ["--profiled"] if request.performance_report else []
    for flag, text in files.items():
        (private / flag).touch(0o600)
        (private / flag).write_text(text)
        arguments += [f"--{flag}", str(private / flag)]
    logs = private
    if profile.logs:
        (kept := Path(profile.logs).expanduser().absolute()).mkdir(parents=True, exist_ok=True)
        logs = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=kept))
        request.say(f"the jobs' scripts and logs go to {logs}")
    make = partial(make_job, profile, address, arguments=arguments)
    return JobPoolSpec(workers, profile.workers_per_job, make, logs)


def _paused_by_worker(scheduler: Scheduler) -> dict[str, bool]:
    """Return whether each worker is paused. Only a retiring one is, since WORKER_CONFIG disables memory pauses."""
    return {str(worker.name): worker.status == Status.paused for worker in list(scheduler.workers.values())}
