"""Wait for futures and fetch their results, while still checking the cluster's health."""

import queue
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from distributed import Future

from tensormill_cluster import dask_compat
from tensormill_cluster.request import Cluster, ClusterError

_POLL_EVERY_S = 0.5


class ResultQueue:
    """Hands out futures in the order in which they finish. `on_poll` is called before and during each wait."""

    def __init__(self, cluster: Cluster, on_poll: Callable[[], None] | None = None) -> None:
        self._cluster, self._on_poll = cluster, on_poll
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def expect(self, future: Future) -> None:
        future.add_done_callback(self._finished.put)

    def take(self, timeout_s: float) -> list[tuple[Future, Any]]:
        """Wait up to `timeout_s` for a future to finish, and return each finished one with its result or exception."""
        self._poll()
        try:
            futures = [self._finished.get(timeout=timeout_s)]
        except queue.Empty:
            self._require_scheduler()
            return []
        while not self._finished.empty():
            futures.append(self._finished.get())
        return list(zip(futures, self._fetch(futures), strict=True))

    def _fetch(self, futures: list[Future]) -> list[Any]:
        """Fetch the results in one round trip, or one by one if any has failed.

        A result can be lost with its worker before it is fetched. Dask then waits for the task to run again, which
        never happens if no worker may take it. So this keeps polling the cluster while it waits.
        """
        client = self._cluster.client
        self._require_scheduler()
        fetching = dask_compat.run_on_client_loop(client, client.gather(futures, asynchronous=True))
        try:
            while not wait([fetching], _POLL_EVERY_S).done and not fetching.cancelled():
                self._require_scheduler()
                self._poll()
        finally:
            fetching.cancel()
        try:
            return list(fetching.result())
        except Exception as error:
            return [error] if len(futures) == 1 else [self._fetch([future])[0] for future in futures]

    def _poll(self) -> None:
        self._cluster.check()
        if self._on_poll:
            self._on_poll()

    def _require_scheduler(self) -> None:
        if self._cluster.client.status != "running":
            raise ClusterError("The connection to the Dask scheduler was lost.") from None
