"""What a build asks of a cluster, and what it gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tensormill_cluster.jobqueue.profile import Profile

if TYPE_CHECKING:
    from distributed import Client


class ClusterError(RuntimeError):
    """The cluster did not start, or went away. The message says what to change."""


class JobRefused(ClusterError):
    """The job queue does not accept what the profile asks for."""


class StillWaiting(ClusterError):
    """No worker arrived within the request's `patience_s`, although nothing has gone wrong."""


@dataclass(frozen=True)
class Request:
    """The cluster that a command needs.

    `target` is a job queue's profile, a running scheduler's address, a `Client`, or None for this machine.
    """

    shared_folder: Path  # The driver must be able to write here, and without a `relay_topic` every worker.
    say: Callable[[str], None]  # Shows the user a notice.
    warn: Callable[[str], None]
    target: "Profile | str | Client | None" = None
    inputs: Sequence[Path] = ()  # Every worker must be able to read these.
    workers: int | None = None
    cores_per_worker: int | None = None
    most_workers: int | None = None  # More workers than this would have nothing to do.
    memory_limit: str | None = None
    item_timeout_s: float | None = None
    patience_s: float | None = None  # How long to wait for the first worker. None waits without limit.
    dashboard_address: str | None = None
    performance_report: Path | None = None
    verbose: bool = False
    log_folder: Path | None = None  # Jobs' logs go here, and stay if a job fails or `has_failures` at the end.
    has_failures: Callable[[], bool] = lambda: False
    relay_topic: str | None = None  # Set if workers may share no folder with the driver: see `crumb_relay`.

    @property
    def folder_of_workers(self) -> Path | None:
        return None if self.relay_topic else self.shared_folder


class JobRow(NamedTuple):
    """What the dashboard shows of a job. `name` starts the names of its workers."""

    id: str
    name: str
    state: str
    connected: int
    workers: int


@dataclass
class Cluster:
    """A cluster, which is ready for tasks once `wait_for_workers` has returned.

    `slots` is how many tasks it runs at once, which changes as workers come and go. `check` raises ClusterError once
    the cluster can no longer be expected to finish the work.
    """

    client: "Client"
    slots: int
    dashboard: str | None
    check: Callable[[], None] = lambda: None
    most_workers: int | None = None  # Set when a borrowed cluster has more workers than the build may use.
    cores_per_worker: int | None = None  # Set when a borrowed cluster's workers must be told how many cores they have.
    log_topic: str = "tensormill-log"  # The Dask events that carry what tasks log.
    relay_topic: str | None = None  # As in `Request`.
    wait_for_workers: Callable[[], None] = lambda: None
    jobs: Callable[[], list[JobRow]] = list
    stranded: frozenset[str] = frozenset()  # The keys of tasks that wait on a worker which will not run them.
    # The driver sets the last two.
    demand: int | None = None  # How many workers the remaining work can use, or None if it can use them all.
    tasks_ended: int = 0
