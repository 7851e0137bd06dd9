"""The cluster of one command. It starts when the first task needs it, so with nothing to do it never does."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from tensormill.core.events import ClusterReady, Event, Listener, Notice, Progress
from tensormill.core.options import RunOptions
from tensormill.core.usercode import Parcel
from tensormill.dataset import storage
from tensormill.errors import Refused, Unfinished
from tensormill_cluster.request import ClusterError, Request

if TYPE_CHECKING:
    from tensormill_cluster.request import Cluster

A = TypeVar("A")
R = TypeVar("R")


class Session:
    """Implements `Work`. `scratch` is a folder that workers see too, and is deleted at the end."""

    def __init__(
        self, scratch: Path, options: RunOptions, listeners: Sequence[Listener] = (), client: Any = None
    ) -> None:
        self.scratch, self.options = scratch, options
        self._listeners, self._client = list(listeners), client
        self._cluster: Cluster | None = None
        self._inputs: Sequence[Path] = ()
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        storage.remove(self.scratch)
        self.crumbs.mkdir(parents=True)
        self._stack.callback(storage.remove, self.scratch)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._stack.__exit__(kind, error, trace)
        if isinstance(error, ClusterError):
            raise Unfinished(str(error)) from error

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
            from tensormill_cluster.connect import connect

            options = self.options
            request = Request(
                shared_folder=self.crumbs,
                say=lambda text: self.emit(Notice(text)),
                target=options.cluster,
                client=self._client,
                workers=options.workers,
                most_workers=most_workers,
                memory_limit=options.memory_limit,
                dashboard_address=options.dashboard_address,
                verbose=options.log_level == "debug",
            )
            self._cluster = self._stack.enter_context(connect(request))
            self.emit(ClusterReady(self._cluster.slots, self._cluster.dashboard))
        return self._cluster

    def map(self, name: str, function: Callable[[A], R], arguments: Sequence[A]) -> Iterator[R]:
        if not arguments:
            return
        from tensormill_cluster.waves import ordered_map

        cluster, started = self.cluster(), time.monotonic()
        self.emit(Progress(name, 0, len(arguments), 0.0, "tasks"))
        for done, result in enumerate(ordered_map(cluster, name, Parcel(function), arguments), start=1):
            self.emit(Progress(name, done, len(arguments), time.monotonic() - started, "tasks"))
            yield result


def check_run_options(options: RunOptions) -> None:
    if options.memory_limit is not None:
        from dask.utils import parse_bytes

        try:
            enough = parse_bytes(options.memory_limit) >= 100e6
        except ValueError:
            enough = False
        if not enough:
            raise Refused(f'--memory-limit "{options.memory_limit}": give a size of 100MB or more, such as 4GB.')
    if options.dashboard_address is not None:
        _, colon, port = options.dashboard_address.rpartition(":")
        if not colon or not port.isdecimal() or int(port) > 65535:
            raise Refused(f'--dashboard-address "{options.dashboard_address}": give HOST:PORT, as in 127.0.0.1:8787.')
