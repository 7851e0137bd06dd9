"""Wait for futures and fetch their results, while still checking the cluster's health."""

import concurrent.futures
import contextlib
import queue
from collections.abc import Callable
from typing import Any

from distributed import Future

from tensormill_cluster import dask_compat
from tensormill_cluster.request import Cluster, ClusterError

_LATE_AFTER_S = 0.5
"""A result that takes longer than this to fetch is late, and is fetched in the background instead."""


class ResultQueue:
    """Hands out futures with their results as these arrive. `on_poll` is called before each wait.

    The result of a finished task may be long in coming. Its worker cannot answer while the next item holds the GIL,
    and if the worker dies first, Dask waits for the task to run again. Such a result does not hold back the others.
    """

    def __init__(self, cluster: Cluster, on_poll: Callable[[], None] | None = None) -> None:
        self._cluster, self._client, self._on_poll = cluster, cluster.client, on_poll
        # A future is put here when its task ends, and once more if its result arrives late.
        self._ready: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._late: dict[Future, concurrent.futures.Future[Any]] = {}

    def expect(self, future: Future) -> None:
        future.add_done_callback(self._ready.put)

    def take(self, timeout_s: float) -> list[tuple[Future, Any]]:
        """Wait up to `timeout_s` for a future to finish, and return each whose result or exception has arrived."""
        self._cluster.check()
        if self._on_poll:
            self._on_poll()
        futures = []
        with contextlib.suppress(queue.Empty):
            futures.append(self._ready.get(timeout=timeout_s))
            while True:
                futures.append(self._ready.get_nowait())
        if self._client.status != "running":
            raise ClusterError("The connection to the Dask scheduler was lost.")
        ended = [future for future in futures if future not in self._late]
        results = [(future, self._take_late(future)) for future in futures if future in self._late]
        if ended:
            results += self._fetch(ended)
        return results

    def close(self) -> None:
        while self._late:
            self._late.popitem()[1].cancel()

    def _fetch(self, futures: list[Future]) -> list[tuple[Future, Any]]:
        """Fetch the results in one round trip. If that is slow or fails, fetch each in the background instead."""
        fetching = dask_compat.run_on_client_loop(self._client, dask_compat.gather_now(self._client, futures))
        try:
            return list(zip(futures, fetching.result(_LATE_AFTER_S), strict=True))
        except Exception:
            for future in futures:
                self._fetch_late(future)
            return []
        finally:
            fetching.cancel()

    def _fetch_late(self, future: Future) -> None:
        async def fetch() -> Any:
            with contextlib.suppress(Exception):
                return (await dask_compat.gather_now(self._client, [future]))[0]
            # This raises the task's exception, or waits for a lost result to be computed again.
            return await self._client.gather(future, asynchronous=True)

        self._late[future] = dask_compat.run_on_client_loop(self._client, fetch())
        self._late[future].add_done_callback(lambda _: self._ready.put(future))

    def _take_late(self, future: Future) -> Any:
        try:
            return self._late.pop(future).result()
        except Exception as error:
            return error
