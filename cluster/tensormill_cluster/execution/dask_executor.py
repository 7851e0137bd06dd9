"""Send tasks to the cluster a wave at a time, so that the graph stays small however long the job is."""

import contextlib
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple

import dask
import dask.bag
from dask import task_spec
from distributed import Future, KilledWorker, get_worker

from tensormill_cluster import dask_compat
from tensormill_cluster.backends.fork_server import environment
from tensormill_cluster.execution.activity import ActivityReader
from tensormill_cluster.execution.blame import Breadcrumb, TaskRestarted, diagnose_death
from tensormill_cluster.execution.crumb_relay import node_folder
from tensormill_cluster.execution.executor import Activity, Death, Result, Task, Watch, Workload, task_name
from tensormill_cluster.execution.log_relay import logs_sent
from tensormill_cluster.execution.results import ResultQueue
from tensormill_cluster.execution.worker_limit import WorkerLimit
from tensormill_cluster.request import Cluster
from tensormill_cluster.worker.cores import CORES

_NANNY_DELAY_S = 3.0


class _OpaqueTask(Generic[Task]):
    """Wraps a task so that Dask does not search and hash it, as it would a dataclass or a tuple."""

    def __init__(self, value: Task) -> None:
        self.value = value
        self.name = secrets.token_hex(8)

    def __dask_tokenize__(self) -> str:
        return self.name


class _TaskContext(NamedTuple):
    """What every task of a workload needs on its worker, beside its function."""

    crumbs: Path
    timeout_s: float | None
    log_topic: str
    variables: dict[str, str]
    relay_topic: str | None


class DaskExecutor(Generic[Task, Result]):
    """An `Executor` on a Dask cluster. `crumbs` is the folder in which the driver finds breadcrumbs.

    About once a second, `collect` tells `on_activity` what each submitted task is doing.
    """

    def __init__(
        self,
        cluster: Cluster,
        workload: Workload[Task, Result],
        crumbs: Path,
        on_activity: Callable[[list[Activity[Task]]], None] = lambda activities: None,
    ) -> None:
        self._activity, self._on_activity = ActivityReader[Task](crumbs, self._live_workers), on_activity
        most_workers = min(filter(None, (workload.most_workers, cluster.most_workers)), default=None)
        self._cluster, self._limit = cluster, WorkerLimit(cluster.client, most_workers) if most_workers else None
        self._client, self._name, self._crumbs = cluster.client, task_name(workload.name), crumbs
        self._per_item = workload.per_item
        variables = {CORES: str(cluster.cores_per_worker)} if cluster.cores_per_worker else {}
        context = _TaskContext(crumbs, workload.timeout_s, cluster.log_topic, variables, cluster.relay_topic)
        self._run = partial(_watched, function=workload.function, context=context)
        self._results = ResultQueue(cluster, self._limit.cancel_stranded if self._limit else None)
        self._running: dict[Future, _OpaqueTask[Task]] = {}
        self._dead: list[tuple[_OpaqueTask[Task], float]] = []

    def __len__(self) -> int:
        return len(self._running) + len(self._dead)

    @property
    def slots(self) -> int:
        return min(self._cluster.slots, self._limit.count) if self._limit else self._cluster.slots

    @property
    def connected(self) -> int:
        """How many of the `slots` have a worker. The others may still wait in a job queue."""
        return min(self.slots, self._activity.connected)

    def submit(self, tasks: Sequence[Task]) -> None:
        wrapped = [_OpaqueTask(task) for task in tasks]
        name = f"{self._name}-{secrets.token_hex(16)}"
        if self._per_item:
            graph = {(name, i): task_spec.Task((name, i), self._run, [task]) for i, task in enumerate(wrapped)}
            # Fusing would add an alias of each task, which then waits for a thread behind the worker's next one.
            partitions = dask.bag.Bag(graph, name, len(wrapped)).to_delayed(optimize_graph=False)
        else:
            call = dask.delayed(self._run, name=name, traverse=False)
            partitions = [call([task], dask_key_name=f"{self._name}-{secrets.token_hex(16)}") for task in wrapped]
        futures = (
            self._limit.compute(partitions, self._cluster.check) if self._limit else self._client.compute(partitions)
        )
        for future, task in zip(futures, wrapped, strict=True):
            self._running[future] = task
            self._results.expect(future)

    def collect(self, timeout_s: float) -> list[tuple[Task, Result | Death | OSError]]:
        ended: list[tuple[Task, Result | Death | OSError]] = []
        if self._activity.is_due:
            self._on_activity(self._activity.read({task.name: task.value for task in self._running.values()}))
        if stranded := self._cluster.stranded:
            self._client.cancel([future for future in self._running if str(future.key) in stranded])
        for future, result in self._results.take(0.05 if self._dead else timeout_s):
            task = self._running.pop(future)
            if self._limit:
                self._limit.forget(future)
            future.release()
            self._cluster.tasks_ended += 1
            if isinstance(result, KilledWorker | TaskRestarted | CancelledError):
                self._dead.append((task, time.monotonic() + _NANNY_DELAY_S))
            elif isinstance(result, OSError):
                ended.append((task.value, result))
            elif isinstance(result, BaseException):
                raise result
            else:
                ended.append((task.value, result[0]))
        for task, deadline in list(self._dead):
            may_wait, is_relayed = time.monotonic() < deadline, bool(self._cluster.relay_topic)
            if death := diagnose_death(self._crumbs, task.name, wait_for_nanny=may_wait, is_relayed=is_relayed):
                self._dead.remove((task, deadline))
                ended.append((task.value, death))
        return ended

    def _live_workers(self) -> Collection[str]:
        try:
            return dict(self._client.nthreads())
        except Exception:  # If the scheduler is gone, the wait for results reports that.
            return ()

    def close(self, on_each_worker: Callable[[], None] | None = None, wait_s: float = 1.0) -> None:
        self._results.close()
        for future in self._running:
            future.release()
        self._running.clear()
        if on_each_worker:
            with contextlib.suppress(Exception):  # Workers that have left have nothing to clean up.
                dask_compat.run_on_workers(self._client, on_each_worker, wait_s=wait_s, on_error="ignore")


def _watched(
    partition: list[_OpaqueTask[Task]], function: Callable[[Task, Watch], Result], context: _TaskContext
) -> list[Result]:
    (task,) = partition
    if context.relay_topic and dask_compat.outlived_a_worker(get_worker()):  # Its breadcrumb is on another node.
        raise TaskRestarted
    crumbs = node_folder(context.relay_topic, get_worker().nanny) if context.relay_topic else context.crumbs
    with (
        environment(context.variables),
        logs_sent(context.log_topic),
        Breadcrumb(crumbs, task.name, context.timeout_s) as watch,
    ):
        return [function(task.value, watch)]
