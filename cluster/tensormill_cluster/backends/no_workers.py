"""Decide how long a build may wait on a cluster that has no worker for it, and say why it stops."""

import time
from collections.abc import Callable
from typing import NamedTuple

import dask
from dask.utils import parse_timedelta
from distributed import LocalCluster, Nanny, Status

from tensormill_cluster import dask_compat
from tensormill_cluster.backends.monitor import WaitNotice
from tensormill_cluster.request import Cluster, ClusterError

_SETTING = "distributed.scheduler.no-workers-timeout"
_NO_PROSPECT_S, _UNKNOWN_PROSPECT_S, _STARTING_S = 15.0, 120.0, 300.0
_LONGEST_STEP_S = 5.0  # After a longer gap between two polls, the driver itself has been paused.


class _Outlook(NamedTuple):
    patience_s: float | None  # None waits without limit, because workers are on their way.
    state: str
    cure: str = ""


class NoWorkerGuard:
    """Tells the user while a cluster has no usable worker, and raises ClusterError once none can be expected."""

    def __init__(self, cluster: Cluster, say: Callable[[str], None], clock: Callable[[], float] = time.monotonic):
        self._cluster, self._notice, self._clock = cluster, WaitNotice(say, clock), clock
        self._polled_at, self._waited_s = clock(), 0.0
        self._tasks_ended, self._had_workers = 0, False
        self.state = "waiting for workers: the scheduler has none"

    def poll(self, usable: int, paused: int = 0) -> None:
        now, ended = self._clock(), self._cluster.tasks_ended
        self._waited_s += min(now - self._polled_at, _LONGEST_STEP_S)
        # Workers that crash again and again may be absent at every poll, but their tasks do end.
        if usable or ended != self._tasks_ended:
            self._waited_s, self._had_workers = 0.0, True
            self._notice.reset()
        self._polled_at, self._tasks_ended = now, ended
        if not self._waited_s:
            return
        outlook = self._outlook(paused)
        patience_s = parse_timedelta(dask.config.get(_SETTING, None)) or outlook.patience_s
        if patience_s is not None and self._waited_s >= patience_s:
            raise ClusterError(
                f"The build has had no worker for {self._waited_s:.0f} s: {outlook.state}. {outlook.cure}\n"
                f"Run the same command to resume. To wait longer, set {_SETTING} in Dask's configuration."
            )
        self.state = f"waiting for workers: {outlook.state}"
        self._notice(self.state)

    def _outlook(self, paused: int) -> _Outlook:
        manager = self._cluster.client.cluster  # It is None unless this process started the cluster.
        if paused:
            cure = "Restart them, give them more memory, or set distributed.worker.memory.pause to false."
            return _Outlook(_UNKNOWN_PROSPECT_S, "Dask has paused all of them for their use of memory", cure)
        if isinstance(manager, LocalCluster):
            nannies = [worker for worker in list(manager.workers.values()) if isinstance(worker, Nanny)]
            ordered = manager.plan - manager.requested
            if ordered or dask_compat.is_adaptive(manager) or any(one.status == Status.running for one in nannies):
                return _Outlook(_STARTING_S, "their processes have not started", "--log-level debug shows Dask's logs.")
            return _Outlook(_NO_PROSPECT_S, "the LocalCluster has none, and starts none", "Scale it up.")
        if manager is not None and (manager.requested or dask_compat.is_adaptive(manager)):
            return _Outlook(None, "the cluster has asked for them")
        if self._had_workers:
            return _Outlook(_UNKNOWN_PROSPECT_S, "all of them have left the scheduler", "Their own logs say why.")
        return _Outlook(None, "the scheduler has none", "Start some with `dask worker`.")
