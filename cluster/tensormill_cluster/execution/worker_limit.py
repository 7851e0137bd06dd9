"""Keep tasks on a few of a cluster's workers, as when each worker that runs one takes a licence seat."""

import time
from collections.abc import Callable, Sequence
from typing import Any

_LOOK_EVERY_S = 0.5


class Seats:
    """A worker keeps its seat while it lives. Then the seat goes to another."""

    def __init__(self, client: Any, count: int) -> None:
        self._client, self.count = client, count
        self._futures: dict[str, list[Any]] = {}  # not yet fetched, by the address of a seated worker
        self._next_look_at = 0.0

    def compute(self, calls: Sequence[Any], check: Callable[[], None]) -> list[Any]:
        """Give each delayed call to the seated worker that has the fewest. `check` raises if none will come."""
        while not self._look():
            check()
            time.sleep(_LOOK_EVERY_S)
        futures = []
        for call in calls:
            worker = min(self._futures, key=lambda address: sum(not f.done() for f in self._futures[address]))
            futures.append(self._client.compute(call, workers=[worker], allow_other_workers=False))
            self._futures[worker].append(futures[-1])
        return futures

    def forget(self, future: Any) -> None:
        for futures in self._futures.values():
            futures[:] = [other for other in futures if other is not future]

    def cancel_stranded(self) -> None:
        """Dask would keep the tasks of a worker that is gone waiting for it, even those that it had finished."""
        if time.monotonic() >= self._next_look_at:
            self._look()

    def _look(self) -> bool:
        alive = self._client.nthreads()
        for worker in self._futures.keys() - alive.keys():
            self._client.cancel(self._futures.pop(worker))
        free = [worker for worker in alive if worker not in self._futures]
        self._futures |= {worker: [] for worker in free[: self.count - len(self._futures)]}
        self._next_look_at = time.monotonic() + _LOOK_EVERY_S
        return bool(self._futures)
