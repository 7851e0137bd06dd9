"""What a build asks of a cluster, and what it gets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class ClusterError(RuntimeError):
    """The cluster did not start, or went away. The message says what to change."""


@dataclass(frozen=True)
class Request:
    """`target` is "local", a profile, an address or a scheduler file; a `client` is used in its place."""

    shared_folder: Path  # that the driver and every worker can write
    say: Callable[[str], None]  # for what the user should know
    target: str = "local"
    client: Any = None
    workers: int | None = None
    most_workers: int | None = None  # more than this would have nothing to do
    memory_limit: str | None = None
    dashboard_address: str | None = None
    verbose: bool = False


@dataclass(frozen=True)
class Cluster:
    """`slots` is how many tasks it runs at once. `check` raises ClusterError if waiting is hopeless."""

    client: Any
    slots: int
    dashboard: str | None
    check: Callable[[], None] = lambda: None
