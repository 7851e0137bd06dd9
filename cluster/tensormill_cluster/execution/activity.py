"""Follow which items the workers have, and for how long, by reading the tasks' breadcrumbs.

A worker could not report this itself while an item holds its GIL. Times are taken on the driver's clock, from when it
first saw a span, so the nodes' clocks do not matter.
"""

import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Generic

from tensormill_cluster.execution.blame import read_breadcrumb
from tensormill_cluster.execution.executor import Activity, Task

_EVERY_S, _READS_A_SECOND = 1.0, 100


class ActivityReader(Generic[Task]):
    def __init__(self, crumbs: Path, workers: Callable[[], Collection[str]]) -> None:
        self._crumbs, self._workers = crumbs, workers
        self._first_seen: dict[tuple[str, tuple[int, int] | None], float] = {}
        self._due_at = 0.0
        self.connected = 0  # How many workers there were at the last reading.

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def read(self, tasks: Mapping[str, Task]) -> list[Activity[Task]]:
        """Return an entry for each of these named tasks. A large cluster is read less often, to spare its storage."""
        now, found, seen = time.monotonic(), [], {}
        alive = self._workers() if tasks else ()  # A lost worker's breadcrumb stays for a while.
        self.connected = len(alive)
        for name, task in tasks.items():
            if (crumb := read_breadcrumb(self._crumbs, name)) and crumb.worker in alive:
                seen[name, crumb.span] = since = self._first_seen.get((name, crumb.span), now)
                found.append(Activity(task, crumb.label, crumb.span, now - since))
            else:
                found.append(Activity(task))
        self._first_seen, self._due_at = seen, now + max(_EVERY_S, len(tasks) / _READS_A_SECOND)
        return found
