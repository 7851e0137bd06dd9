"""Keep tasks on a few of a cluster's workers, for example because each worker needs a software licence."""

import time
from collections.abc import Callable, Sequence

from dask.delayed import Delayed
from distributed import Client, Future

_REFRESH_EVERY_S = 0.5


class WorkerLimit:
    """Chooses at most `count` workers and sends tasks only to them. A chosen worker is replaced when it dies."""

    def __init__(self, client: Client, count: int) -> None:
        self._client, self.count = client, count
        self._futures: dict[str, list[Future]] = {}  # The unfetched futures of each chosen worker, by address.
        self._next_refresh_at = 0.0

    def compute(self, calls: Sequence[Delayed], check: Callable[[], None]) -> list[Future]:
        """Send each call to the least busy chosen worker. While there is no worker, wait until `check` raises."""
        while not self._refresh():
            check()
            time.sleep(_REFRESH_EVERY_S)
        futures = []
        for call in calls:
            worker = min(self._futures, key=lambda address: sum(not f.done() for f in self._futures[address]))
            futures.append(self._client.compute(call, workers=[worker], allow_other_workers=False))
            self._futures[worker].append(futures[-1])
        return futures

    def forget(self, future: Future) -> None:
        for futures in self._futures.values():
            futures[:] = [other for other in futures if other is not future]

    def cancel_stranded(self) -> None:
        """Cancel the tasks of chosen workers that have died. Dask would keep them waiting, even the finished ones."""
        if time.monotonic() >= self._next_refresh_at:
            self._refresh()

    def _refresh(self) -> bool:
        """Replace the chosen workers that have died, and return whether there is any chosen worker."""
        alive = self._client.nthreads()
        for worker in self._futures.keys() - alive.keys():
            self._client.cancel(self._futures.pop(worker))
        free = [worker for worker in alive if worker not in self._futures]
        self._futures |= {worker: [] for worker in free[: self.count - len(self._futures)]}
        self._next_refresh_at = time.monotonic() + _REFRESH_EVERY_S
        return bool(self._futures)
