"""Send tasks to the cluster a wave at a time, so that the graph stays small however long the job is."""

import contextlib
import re
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any, Generic

import dask
import dask.bag
from dask import task_spec
from distributed import KilledWorker

from tensormill_cluster.execution.blame import Breadcrumb, Rerun, inquest
from tensormill_cluster.execution.executor import Death, Result, Task, Watch, Workload
from tensormill_cluster.execution.results import Inbox
from tensormill_cluster.execution.worker_limit import Seats
from tensormill_cluster.request import Cluster

_NANNY_DELAY_S = 3.0


class _Sealed:
    """Keeps Dask from searching and hashing a large argument, as it would a dataclass or a tuple."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.name = secrets.token_hex(8)

    def __dask_tokenize__(self) -> str:
        return self.name


class DaskExecutor(Generic[Task, Result]):
    """An `Executor` on a Dask cluster. `crumbs` is a folder that the driver and every worker can write."""

    def __init__(self, cluster: Cluster, workload: Workload[Task, Result], crumbs: Path) -> None:
        most_workers = min(filter(None, (workload.most_workers, cluster.most_workers)), default=None)
        self._cluster, self._seats = cluster, Seats(cluster.client, most_workers) if most_workers else None
        self._client, self._name, self._crumbs = cluster.client, _task_name(workload.name), crumbs
        self._per_item = workload.per_item
        self._run = partial(_watched, function=workload.function, crumbs=crumbs, timeout_s=workload.timeout_s)
        self._inbox = Inbox(cluster, self._seats.cancel_stranded if self._seats else None)
        self._running: dict[Any, _Sealed] = {}
        self._dead: list[tuple[_Sealed, float]] = []

    def __len__(self) -> int:
        return len(self._running) + len(self._dead)

    @property
    def slots(self) -> int:
        return min(self._cluster.slots, self._seats.count) if self._seats else self._cluster.slots

    def submit(self, tasks: Sequence[Task]) -> None:
        sealed = [_Sealed(task) for task in tasks]
        name = f"{self._name}-{secrets.token_hex(16)}"
        if self._per_item:
            graph = {(name, i): task_spec.Task((name, i), self._run, [task]) for i, task in enumerate(sealed)}
            # Fusing would add an alias of each task, which then waits for a thread behind the worker's next one.
            partitions = dask.bag.Bag(graph, name, len(sealed)).to_delayed(optimize_graph=False)
        else:
            call = dask.delayed(self._run, name=name, traverse=False)
            partitions = [call([task], dask_key_name=f"{self._name}-{secrets.token_hex(16)}") for task in sealed]
        futures = (
            self._seats.compute(partitions, self._cluster.check) if self._seats else self._client.compute(partitions)
        )
        for future, task in zip(futures, sealed, strict=True):
            self._running[future] = task
            self._inbox.expect(future)

    def collect(self, timeout_s: float) -> list[tuple[Task, Result | Death | OSError]]:
        ended: list[tuple[Task, Result | Death | OSError]] = []
        for future, result in self._inbox.take(0.05 if self._dead else timeout_s):
            task = self._running.pop(future)
            if self._seats:
                self._seats.forget(future)
            future.release()
            if isinstance(result, KilledWorker | Rerun | CancelledError):
                self._dead.append((task, time.monotonic() + _NANNY_DELAY_S))
            elif isinstance(result, OSError):
                ended.append((task.value, result))
            elif isinstance(result, BaseException):
                raise result
            else:
                ended.append((task.value, result[0]))
        for task, deadline in list(self._dead):
            if death := inquest(self._crumbs, task.name, patient=time.monotonic() < deadline):
                self._dead.remove((task, deadline))
                ended.append((task.value, death))
        return ended

    def close(self, on_each_worker: Callable[[], None] | None = None, wait_s: float = 1.0) -> None:
        for future in self._running:
            future.release()
        self._running.clear()
        if on_each_worker:
            with contextlib.suppress(Exception):  # Workers that have left have nothing to clean up.
                self._client.run(on_each_worker, on_error="ignore", callback_timeout=wait_s)


def _watched(
    partition: list[_Sealed], function: Callable[[Any, Watch], Any], crumbs: Path, timeout_s: float | None
) -> list[Any]:
    (task,) = partition
    with Breadcrumb(crumbs, task.name, timeout_s) as watch:
        return [function(task.value, watch)]


def _task_name(name: str) -> str:
    """The dashboard groups tasks by a key's start, which it cuts at a later word with a digit."""
    return re.sub(r"\W+", "_", name)
