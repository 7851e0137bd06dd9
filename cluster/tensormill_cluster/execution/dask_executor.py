"""Send tasks to the cluster a wave at a time, so that the graph stays small however long the job is."""

import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import dask
import dask.bag
from dask import task_spec
from distributed import KilledWorker

from tensormill_cluster.execution.blame import Death, Rerun, Watch, inquest
from tensormill_cluster.execution.results import Inbox
from tensormill_cluster.execution.worker_limit import Seats
from tensormill_cluster.request import Cluster, ClusterError

Task = TypeVar("Task")
Result = TypeVar("Result")

WAVE_TASKS = 64
_NANNY_DELAY_S = 3.0


class _Sealed:
    """Keeps Dask from searching and hashing a large argument, as it would a dataclass or a tuple."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.name = secrets.token_hex(8)

    def __dask_tokenize__(self) -> str:
        return self.name


class Waves(Generic[Task, Result]):
    """Runs `function(task, watch)` over bags of tasks.

    A task whose worker dies comes back as a `Death`, and one that storage failed as its `OSError`.
    """

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        function: Callable[[Task, Watch], Result],
        crumbs: Path,
        timeout_s: float | None,
        most_workers: int | None = None,
    ) -> None:
        most_workers = min(filter(None, (most_workers, cluster.most_workers)), default=None)
        self._cluster, self._seats = cluster, Seats(cluster.client, most_workers) if most_workers else None
        self._client, self._name, self._crumbs = cluster.client, _task_name(name), crumbs
        self._run = partial(_watched, function=function, crumbs=crumbs, timeout_s=timeout_s)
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
        graph = {(name, i): task_spec.Task((name, i), self._run, [task]) for i, task in enumerate(sealed)}
        # Fusing would add an alias of each task, which then waits for a thread behind the worker's next one.
        partitions = dask.bag.Bag(graph, name, len(sealed)).to_delayed(optimize_graph=False)
        futures = (
            self._seats.compute(partitions, self._cluster.check) if self._seats else self._client.compute(partitions)
        )
        for future, task in zip(futures, sealed, strict=True):
            self._running[future] = task
            self._inbox.expect(future)

    def collect(self, timeout_s: float) -> list[tuple[Task, Result | Death | OSError]]:
        """The tasks that have ended, after waiting this long at most for the first."""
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

    def abandon(self) -> None:
        for future in self._running:
            future.release()
        self._running.clear()


def ordered_map(
    cluster: Cluster, name: str, function: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """Delayed calls, a wave at a time, with results in order. Dask repeats those of a lost worker."""
    inbox, pending = Inbox(cluster), enumerate(tasks)
    running: dict[Any, int] = {}
    ready: dict[int, Result] = {}
    turn, ahead = 0, cluster.most_workers or 4 * cluster.slots
    call, prefix = dask.delayed(_unsealed, pure=False), _task_name(name)
    try:
        while True:
            room = ahead - len(running) - len(ready)
            if room >= max(1, ahead // 4) and (wave := list(islice(pending, min(room, WAVE_TASKS)))):
                calls = [
                    call(_Sealed((function, task)), dask_key_name=f"{prefix}-{secrets.token_hex(16)}")
                    for _, task in wave
                ]
                for future, (index, _) in zip(cluster.client.compute(calls), wave, strict=True):
                    running[future] = index
                    inbox.expect(future)
                continue
            if not running:
                return
            for future, result in inbox.take(1.0):
                if isinstance(result, KilledWorker | CancelledError):
                    raise ClusterError(f"Workers keep dying in {name}. Give them more memory (--memory-limit).")
                if isinstance(result, BaseException):
                    raise result
                ready[running.pop(future)] = result
                future.release()
            while turn in ready:
                yield ready.pop(turn)
                turn += 1
    finally:
        for future in running:
            future.release()


def _watched(
    partition: list[_Sealed], function: Callable[[Any, Watch], Any], crumbs: Path, timeout_s: float | None
) -> list[Any]:
    (task,) = partition
    with Watch(crumbs, task.name, timeout_s) as watch:
        return [function(task.value, watch)]


def _unsealed(call: _Sealed) -> Any:
    function, task = call.value
    return function(task)


def _task_name(name: str) -> str:
    """The dashboard groups tasks by a key's start, which it cuts at a later word with a digit."""
    return re.sub(r"\W+", "_", name)
