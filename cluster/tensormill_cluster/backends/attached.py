"""Borrow a cluster that is already running, and leave it as it was."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from distributed import Client, LocalCluster, Scheduler, Security, SpecCluster, Status

from tensormill_cluster import dask_compat
from tensormill_cluster.backends.monitor import Monitor
from tensormill_cluster.backends.no_workers import NoWorkerGuard
from tensormill_cluster.execution.blame import exits_recorded
from tensormill_cluster.request import Cluster, ClusterError, Request
from tensormill_cluster.worker.preflight import Requirements, unmet_requirements

_CONNECT_S, _ANSWER_S, _BUSY_ANSWER_S = 15, 45, 5
_STRANDED_POLLS = 10


@contextlib.contextmanager
def client_at(address: str) -> Iterator[Client]:
    """Connect to the scheduler at an address. TLS keys come from Dask's own configuration."""
    try:
        security = Security()
        if address.startswith("tls://") and not (security.tls_ca_file and security.tls_client_cert):
            raise ClusterError(
                f"{address} needs its cluster's certificates. Set distributed.comm.tls.ca-file, client.cert and "
                "client.key in Dask's configuration, or pass a Client from Python."
            )
        with dask_compat.version_warning_ignored():
            client = Client(address, timeout=_CONNECT_S, security=security, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answered at {address}: {error.__cause__ or error}\nCheck that it is running, that "
            "this is its own port and not its dashboard's, and whether it speaks tcp:// or tls://."
        ) from error
    try:
        yield client
    finally:
        close(client)


@contextlib.contextmanager
def attached(client: Client, request: Request) -> Iterator[Cluster]:
    """Use a running cluster: check its scheduler and each worker, and yield once it has a worker."""
    if client.status != "running" or client.asynchronous:
        raise ClusterError("The Dask client is closed or asynchronous. Pass a running, synchronous Client.")
    _inspect_scheduler(client)
    cluster = Cluster(client, 0, _link(client), most_workers=request.workers, cores_per_worker=request.cores_per_worker)
    checker = _WorkerChecker(cluster, request)
    checker.poll()
    with contextlib.ExitStack() as stack:
        if isinstance(client.cluster, LocalCluster):
            stack.callback(dask_compat.keep_nannies(client.cluster))
        stack.enter_context(exits_recorded(client, request.shared_folder, request.relay_topic))
        monitor = stack.enter_context(Monitor(checker.poll, 1.0, join=False))
        cluster.check = monitor.check
        if not cluster.slots:
            placeholder = client.submit(int, pure=False)  # An adaptive cluster needs a task to scale up.
            try:
                monitor.wait_until(lambda: cluster.slots > 0, lambda: checker.guard.state, request.patience_s)
            finally:
                placeholder.release()
        if request.memory_limit or request.dashboard_address:
            request.warn("--memory-limit and --dashboard-address do not change a cluster that is already running")
        if request.cores_per_worker:
            request.warn(
                "--cores-per-worker reaches pipelines, but not the thread pools of a cluster that is already running. "
                f"Start its workers with OMP_NUM_THREADS={request.cores_per_worker} for those."
            )
        for warning in setting_warnings(client.scheduler_info(n_workers=-1)["workers"].values()):
            request.warn(warning)
        if request.log_folder:
            request.say("what workers print stays in the logs of the cluster that they belong to")
        yield cluster


def inspect_workers(client: Client, workers: Sequence[str], needs: Requirements, *, at_work: bool = False) -> None:
    """Raise ClusterError if one of these workers does not meet the requirements.

    A worker that does not answer is an error too, unless the cluster is `at_work`, since an item may then have
    crashed the worker or be holding its GIL.
    """
    wait_s, options = _BUSY_ANSWER_S if at_work else _ANSWER_S, {"workers": workers, "on_error": "return"}
    try:
        answers = dask_compat.run_on_workers(client, unmet_requirements, needs, wait_s=wait_s, **options)
    except TimeoutError:
        return
    problems = [f"The worker {worker} {text}" for worker, answer in answers.items() for text in _problems(answer)]
    if not at_work and (silent := [worker for worker, answer in answers.items() if isinstance(answer, OSError)]):
        cure = "Give both a network interface that they share."
        problems += [f"The scheduler cannot call the worker {name} back. {cure}" for name in client.nthreads(silent)]
    if problems:
        more = f"\nAnd {len(problems) - 3} more like these." if len(problems) > 3 else ""
        raise ClusterError("\n".join(problems[:3]) + more)


def setting_warnings(workers: Collection[Mapping[str, Any]]) -> list[str]:
    """Return a warning for each setting of these workers that disables a time limit, a memory limit or blame."""
    found = []
    if threads := max((worker["nthreads"] for worker in workers if worker["nthreads"] > 1), default=0):
        found.append(
            f"workers have {threads} threads, so --item-timeout is not enforced, and a crash may be blamed on "
            "another item of the same worker. Start them with --nthreads 1."
        )
    if not all(worker["nanny"] for worker in workers):
        found.append(
            "workers have no nanny, so --item-timeout and memory limits are not enforced, and an item that "
            "crashes ends its worker for good. Start them as processes with a nanny."
        )
    elif not all(worker["memory_limit"] for worker in workers):
        found.append("workers have no memory limit, so one item can exhaust a node. Start them with --memory-limit.")
    return found


def close(client_or_cluster: Client | SpecCluster) -> None:
    with contextlib.suppress(TimeoutError, OSError):
        client_or_cluster.close(timeout=5)


class _WorkerChecker:
    """Checks each worker that joins, and keeps the cluster's number of slots up to date."""

    def __init__(self, cluster: Cluster, request: Request) -> None:
        self._cluster, self.guard = cluster, NoWorkerGuard(cluster, request.say)
        self._polls_waiting: dict[str, int] = {}  # By the key of each task that waits on a paused worker.
        self._needs = Requirements.of_driver(request.inputs, request.folder_of_workers)
        self._known: Mapping[str, int] = {}

    def poll(self) -> None:
        cluster = self._cluster
        try:
            threads, paused = cluster.client.run_on_scheduler(_worker_states)
            if joined := [worker for worker in threads if worker not in self._known]:
                inspect_workers(cluster.client, joined, self._needs, at_work=cluster.slots > 0)
        except OSError as error:
            raise ClusterError(f"The connection to the Dask scheduler was lost: {error}") from error
        self._known = threads
        if threads:
            cluster.slots = sum(list(threads.values())[: cluster.most_workers])
        self._polls_waiting = {key: self._polls_waiting.get(key, 0) + 1 for keys in paused for key in keys}
        cluster.stranded = frozenset(key for key, polls in self._polls_waiting.items() if polls >= _STRANDED_POLLS)
        self.guard.poll(len(threads) - len(paused), len(paused))


def _worker_states(dask_scheduler: Scheduler) -> tuple[dict[str, int], list[list[str]]]:
    """Return each worker's threads, and the tasks of each paused worker that runs none.

    Dask pauses a worker that uses much memory until it can spill some. Our tasks hold nothing that it could spill.
    """
    workers = dask_scheduler.workers.values()
    paused = [worker for worker in workers if worker.status == Status.paused and not worker.executing]
    threads = {worker.address: worker.nthreads for worker in workers}
    return threads, [[str(task.key) for task in worker.processing] for worker in paused]


def _inspect_scheduler(client: Client) -> None:
    """Check the scheduler too: it unpickles each task graph, so it needs the same packages as a worker."""
    try:
        answer = client.run_on_scheduler(unmet_requirements, Requirements.of_driver())
    except OSError as error:
        raise ClusterError(f"The connection to the Dask scheduler was lost: {error}") from error
    except Exception as error:
        answer = error
    if problems := _problems(answer):
        raise ClusterError(f"The scheduler {client.scheduler.address} {problems[0]}")


def _problems(answer: list[str] | Exception) -> list[str]:
    if isinstance(answer, list):
        return answer
    cure = "Install the driver's version of tensormill in its Python, and start it again."
    return [] if isinstance(answer, OSError) else [f"cannot run tensormill ({answer}). {cure}"]


def _link(client: Client) -> str | None:
    try:
        link: str | None = client.dashboard_link
    except (KeyError, IndexError, ValueError):  # It has no dashboard, or the link's template does not fit.
        return None
    return link
