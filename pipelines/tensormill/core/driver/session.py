"""The cluster of one command. It starts when the first task needs it, so with nothing to do it never does."""

import contextlib
import copy
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from tensormill.core.changes.user_code import Parcel
from tensormill.core.contract.cluster_config import read_target
from tensormill.core.contract.events import ClusterReady, Event, Listener, Notice, Progress
from tensormill.core.contract.options import Options, RunOptions
from tensormill.core.driver.activity import ActivityWatch, demand
from tensormill.core.driver.dashboard_state import DashboardState
from tensormill.core.driver.ordered_map import call_watched, ordered_map
from tensormill.errors import Refused, Unfinished
from tensormill.store import disk
from tensormill.store.contract import Store
from tensormill_cluster.backends.fork_server import environment, fork_server
from tensormill_cluster.dashboard.links import page_link, tunnel
from tensormill_cluster.execution.executor import Activity, Executor, Workload
from tensormill_cluster.execution.in_process import InProcessExecutor
from tensormill_cluster.request import ClusterError, JobRefused, Request
from tensormill_cluster.worker.cores import CORES

if TYPE_CHECKING:
    from tensormill_cluster.request import Cluster

A = TypeVar("A")
R = TypeVar("R")

Executors = Callable[[Workload[Any, Any]], Executor[Any, Any]]
"""Makes the executor of each workload, in place of Dask's."""

_CALL_TIMEOUT_S = 3600.0
"""A call of an export or a combining stage covers many items, so a shorter --item-timeout does not apply to it."""


class Session:
    """Implements `Work`. It has two places for files, which are deleted at the end.

    Every worker sees `scratch_store`, and `scratch` is a local folder. They are one place unless the output is a
    bucket, in which case only workers on this machine are known to see the folder.
    """

    def __init__(
        self,
        scratch_store: Store,
        options: RunOptions,
        listeners: Sequence[Listener] = (),
        client: Any = None,
        executors: Executors | None = None,
    ) -> None:
        if client is not None and options.cluster != "local":
            raise Refused(f'A client and cluster="{options.cluster}" each say where to run. Give one of them.')
        self.scratch_store, self.options, self._client, self._executors = scratch_store, options, client, executors
        self.scratch = scratch_store.staging() / disk.token() if scratch_store.is_remote else scratch_store.staging()
        self._shares_scratch = not scratch_store.is_remote or (client is None and options.cluster == "local")
        self._dashboard = DashboardState(str(scratch_store.at("..").at("..")))
        self._listeners: list[Listener] = [*listeners, self._dashboard]
        self._cluster: Cluster | None = None
        self._inputs: Sequence[Path] = ()
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if not self.scratch_store.is_remote:  # What a killed build left in a bucket is in nobody's way until the end.
            disk.remove(self.scratch)
        self.crumbs.mkdir(parents=True)
        self._stack.callback(self._delete_scratch)
        if cores := self.options.cores_per_worker:  # for tasks that run in this process
            self._stack.enter_context(environment({CORES: str(cores)}))
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        try:
            self._stack.__exit__(kind, error, trace)
        except ClusterError as cause:
            error = cause
        if isinstance(error, ClusterError):
            raise (Refused if isinstance(error, JobRefused) else Unfinished)(str(error)) from error
        if error is None and self._cluster is None and self.options.performance_report:
            self.emit(Notice("no task was needed, so there is no performance report"))

    def _delete_scratch(self) -> None:
        if self.scratch_store.is_remote:
            disk.remove(self.scratch)
        with contextlib.suppress(OSError, Unfinished):  # Another build may have taken the dataset over.
            self.scratch_store.at("..").delete("scratch")

    def beside_scratch(self) -> "Session":
        """The `Work` for code that passes files through `scratch`. If workers may not see that, it runs here."""
        if self._shares_scratch:
            return self
        here = copy.copy(self)
        here._executors = self._executors or InProcessExecutor
        return here

    @property
    def crumbs(self) -> Path:
        return self.scratch / "crumbs"

    def emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def expect_inputs(self, paths: Sequence[Path]) -> None:
        """Name a few input files. Workers on other machines are checked for seeing them."""
        self._inputs = paths

    def cluster(self, most_workers: int | None = None) -> "Cluster":
        if self._cluster is None:
            request = self._request(most_workers)
            if request.target is None:  # first, so that workers' imports overlap the driver's import of Dask
                ours = [name for name in list(sys.modules) if name.startswith("tensormill.") and "__" not in name]
                self._stack.enter_context(fork_server(ours, request.cores_per_worker or 1))
            from tensormill_cluster.backends.connect import connect

            self._cluster = self._stack.enter_context(connect(request, self._dashboard.snapshot))
            self._dashboard.jobs, link = self._cluster.jobs, self._cluster.dashboard
            self.emit(ClusterReady(self._cluster.slots, link, link and page_link(link), link and tunnel(link)))
            self._cluster.wait_for_workers()
        return self._cluster

    def _request(self, most_workers: int | None) -> Request:
        options, is_remote = self.options, self.scratch_store.is_remote
        return Request(
            shared_folder=self.crumbs,
            say=lambda text: self.emit(Notice(text)),
            warn=lambda text: self.emit(Notice(text, warning=True)),
            target=read_target(options.cluster) if self._client is None else self._client,
            inputs=self._inputs,
            workers=options.workers,
            cores_per_worker=options.cores_per_worker,
            most_workers=most_workers,
            memory_limit=options.memory_limit,
            item_timeout_s=options.item_timeout if isinstance(options, Options) else None,
            dashboard_address=options.dashboard_address,
            performance_report=options.performance_report,
            verbose=options.log_level == "debug",
            log_folder=Path.cwd() / "tensormill-job-logs" if is_remote else self.scratch.parent / "job-logs",
            has_failures=lambda: self._dashboard.has_failures,
            relay_topic=None if self._shares_scratch else f"tensormill-crumbs-{disk.token()}{disk.token()}",
        )

    def executor(self, workload: Workload[A, R], workers_needed: int | None = None) -> Executor[A, R]:
        """The one way to run work. The first call starts the cluster, with at most `workers_needed` local workers."""
        if self._executors:
            return self._executors(workload)
        cluster = self.cluster(workers_needed)
        from tensormill_cluster.execution.dask_executor import DaskExecutor

        watch = ActivityWatch(workload.name, lambda text: self.emit(Notice(text)))

        def follow(activities: list[Activity[A]]) -> None:
            progress = self._dashboard.stages.get(workload.name)
            self._dashboard.workers = watch.rows(activities, progress, executor.connected)
            cluster.demand = demand(activities, progress)

        executor = DaskExecutor(cluster, workload, self.crumbs, follow)
        return executor

    def map(self, name: str, function: Callable[[A], R], arguments: Sequence[A]) -> Iterator[R]:
        if not arguments:
            return
        item_s = self.options.item_timeout if isinstance(self.options, Options) else _CALL_TIMEOUT_S
        timeout_s = min(max(item_s, _CALL_TIMEOUT_S), 1e8) if item_s else None
        call = partial(call_watched, function=Parcel(function))
        executor, started = self.executor(Workload(name, call, timeout_s, per_item=False)), time.monotonic()
        self.emit(Progress(name, 0, len(arguments), 0.0, "tasks"))
        for done, result in enumerate(ordered_map(executor, name, arguments), start=1):
            self.emit(Progress(name, done, len(arguments), time.monotonic() - started, "tasks"))
            yield result
