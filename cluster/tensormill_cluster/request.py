"""What a build asks of a cluster, and what it gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensormill_cluster.jobqueue.profile import Profile


class ClusterError(RuntimeError):
    """The cluster did not start, or went away. The message says what to change."""


class JobRefused(ClusterError):
    """The job queue does not accept what the profile asks for."""


class StillWaiting(ClusterError):
    """No worker came within the request's patience, and nothing has gone wrong."""


@dataclass(frozen=True)
class Request:
    """`target` is a job queue, a running scheduler's address, a `Client`, or None for this machine."""

    shared_folder: Path  # that the driver and every worker can write
    say: Callable[[str], None]  # for what the user should know
    warn: Callable[[str], None]
    target: Profile | str | Any = None
    inputs: Sequence[Path] = ()  # that every worker must be able to read
    workers: int | None = None
    most_workers: int | None = None  # more than this would have nothing to do
    memory_limit: str | None = None
    item_timeout_s: float | None = None
    patience_s: float | None = None  # for the first worker; None waits as long as it takes
    dashboard_address: str | None = None
    performance_report: Path | None = None
    verbose: bool = False


@dataclass
class Cluster:
    """`slots` is how many tasks it runs at once, which may change. `check` raises ClusterError if there is no hope."""

    client: Any
    slots: int
    dashboard: str | None
    check: Callable[[], None] = lambda: None
    most_workers: int | None = None  # of a cluster that has more than the build may use
