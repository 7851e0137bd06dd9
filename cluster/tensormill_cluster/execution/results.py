"""Wait for futures and fetch their results, without ever ceasing to watch the cluster."""

import asyncio
import queue
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from tensormill_cluster.request import Cluster, ClusterError

_LOOK_EVERY_S = 0.5


class Inbox:
    """Futures, in the order in which they finish. `tend` is called before each wait, and during a long one."""

    def __init__(self, cluster: Cluster, tend: Callable[[], None] | None = None) -> None:
        self._cluster, self._tend = cluster, tend
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def expect(self, future: Any) -> None:
        future.add_done_callback(self._finished.put)

    def take(self, timeout_s: float) -> list[tuple[Any, Any]]:
        """Each finished future with its result or exception, after waiting this long at most for the first."""
        self._look()
        try:
            futures = [self._finished.get(timeout=timeout_s)]
        except queue.Empty:
            self._require_scheduler()
            return []
        while not self._finished.empty():
            futures.append(self._finished.get())
        return list(zip(futures, self._fetch(futures), strict=True))

    def _fetch(self, futures: list[Any]) -> list[Any]:
        """In one round trip, if none has failed.

        A result can die with its worker before it is fetched. Dask then waits for the task to run again, which
        it never does if no worker may take it.
        """
        client = self._cluster.client
        self._require_scheduler()
        fetching = asyncio.run_coroutine_threadsafe(client.gather(futures, asynchronous=True), client.loop.asyncio_loop)
        try:
            while not wait([fetching], _LOOK_EVERY_S).done and not fetching.cancelled():
                self._require_scheduler()
                self._look()
        finally:
            fetching.cancel()
        try:
            return list(fetching.result())
        except Exception as error:
            return [error] if len(futures) == 1 else [self._fetch([future])[0] for future in futures]

    def _look(self) -> None:
        self._cluster.check()
        if self._tend:
            self._tend()

    def _require_scheduler(self) -> None:
        if self._cluster.client.status != "running":
            raise ClusterError("The connection to the Dask scheduler was lost.") from None
