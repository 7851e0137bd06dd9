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
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Scheduler, Security, SpecCluster
from distributed.core import Status
from distributed.utils import get_ip_interface

from tensormill_cluster.backends.attached import close, inspect_workers
from tensormill_cluster.backends.local import WORKER_CONFIG, quiet
from tensormill_cluster.backends.monitor import Keeper
from tensormill_cluster.dashboard.links import dashboard_link
from tensormill_cluster.execution.blame import Witness
from tensormill_cluster.jobqueue.commands import Queue
from tensormill_cluster.jobqueue.jobs import Fleet, Order
from tensormill_cluster.jobqueue.profile import Profile
from tensormill_cluster.jobqueue.scripts import make_job
from tensormill_cluster.request import Cluster, ClusterError, JobRefused, Request
from tensormill_cluster.worker.preflight import Needs

_USUAL_SILENCE_S = 300


@contextlib.contextmanager
def queued_cluster(profile: Profile, request: Request) -> Iterator[Cluster]:
    """Yields when the first worker has come. The others join as the queue starts them."""
    profile = replace(profile, memory=request.memory_limit or profile.memory)
    workers = request.workers or min(profile.workers, request.most_workers or profile.workers)
    security = Security.temporary() if profile.tls else Security()
    with quiet(request.verbose), _scheduler(profile, request, security) as (scheduler, client):
        fleet = Fleet(Queue(profile.scheduler), _order(profile, request, workers, scheduler.address, security), request)
        request.say(f"asking {profile.scheduler} for {workers} worker{'s' * (workers > 1)}")
        # Closing the client wakes a driver that waits for a result which no worker is left to compute.
        keeper = Keeper(lambda: fleet.tend(_paused_by_worker(scheduler)), 0.25, awaited=True, on_error=client.close)
        try:
            with keeper:
                keeper.wait_until(lambda: fleet.accepted, fleet.state, None)
                keeper.wait_until(lambda: fleet.has_served, fleet.state, request.patience_s)
                inspect_workers(client, list(client.nthreads())[:1], Needs.of_driver())  # can we reach them too?
                yield Cluster(client, workers, dashboard_link(scheduler), keeper.check)
        finally:
            fleet.disband()


@contextlib.contextmanager
def _scheduler(profile: Profile, request: Request, security: Any) -> Iterator[tuple[Any, Any]]:
    options = {
        "host": _host(profile),
        "port": 0,
        "protocol": "tls" if profile.tls else "tcp",
        "security": security,
        "dashboard": True,
        "dashboard_address": request.dashboard_address or "127.0.0.1:8787",
    }
    # An item may hold the GIL for its whole time limit. A dead node is found much sooner, by TCP's keepalive.
    silence_s = request.item_timeout_s and request.item_timeout_s + _USUAL_SILENCE_S
    with dask.config.set(WORKER_CONFIG | {"distributed.scheduler.worker-ttl": silence_s or None}):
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
            client.register_plugin(Witness(request.shared_folder))
            yield cluster.scheduler, client


def _host(profile: Profile) -> str:
    """The one address that the scheduler listens on. Left to itself, Dask would listen on all."""
    try:
        if profile.interface and not profile.driver_host:
            return str(get_ip_interface(profile.interface))
        return socket.gethostbyname(profile.driver_host or socket.gethostname())
    except (OSError, ValueError) as error:
        raise JobRefused(
            f"The driver has no address for workers to call: {error}. Set `interface` or `driver_host` in the profile."
        ) from None


def _order(profile: Profile, request: Request, workers: int, address: str, security: Any) -> Order:
    private = Path(tempfile.mkdtemp(prefix="jobs-", dir=request.shared_folder))  # which only its owner can read
    files = {"needs": json.dumps(asdict(Needs.of_driver(request.inputs, request.shared_folder)))}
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
    return Order(
        workers, profile.workers_per_job, lambda name, count: make_job(profile, address, name, count, arguments), logs
    )


def _paused_by_worker(scheduler: Any) -> dict[str, bool]:
    """Only retirement pauses a worker, since WORKER_CONFIG keeps memory from doing so."""
    return {str(worker.name): worker.status == Status.paused for worker in list(scheduler.workers.values())}
