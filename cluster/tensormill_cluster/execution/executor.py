"""The seam between a build and whatever runs its tasks. This module imports no Dask."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

TIMEOUT, CRASH, MEMORY, LOST = "Timeout", "Crash", "OutOfMemory", "WorkerLost"

WAVE_TASKS = 64
"""The most tasks to submit at once. Each Dask task carries the graph of its whole wave."""


@dataclass(frozen=True)
class Death:
    """How a task's worker died. `span` is what the task last passed to `Watch.begin`, or None if it was resting."""

    kind: str
    reason: str
    span: tuple[int, int] | None = None
    stack: str = ""


@dataclass(frozen=True)
class Activity(Generic[Task]):
    """What a submitted task has been doing for `seconds`. `worker` is empty until the task starts."""

    task: Task
    worker: str = ""
    span: tuple[int, int] | None = None
    seconds: float = 0.0


class Watch(Protocol):
    """Through this, a running task says what it is working on, so that a crash or a hang can be blamed on that."""

    def begin(self, start: int, stop: int, *, at_least_s: float = 0.0) -> None:
        """Blame the next death on this span, and restart the time limit."""

    def rest(self) -> None:
        """Turn the time limit off, and blame nothing for a death, until the next `begin`."""


@dataclass(frozen=True)
class Workload(Generic[Task, Result]):
    """A function to call on many tasks. Dask shows per-item work as a bag, and other work as delayed calls."""

    name: str
    function: Callable[[Task, Watch], Result]
    timeout_s: float | None = None
    most_workers: int | None = None
    per_item: bool = True


class Executor(Protocol[Task, Result]):
    """Runs the tasks of one workload. Each submitted task comes back exactly once, though it may have run twice."""

    @property
    def slots(self) -> int:
        """How many tasks can run at once. This may change as workers come and go."""

    def __len__(self) -> int:
        """How many tasks have been submitted and not yet collected."""

    def submit(self, tasks: Sequence[Task]) -> None:
        """Start at most `WAVE_TASKS` tasks."""

    def collect(self, timeout_s: float) -> list[tuple[Task, Result | Death | OSError]]:
        """Wait this long at most for a task to end, and return all that have.

        A task whose worker died comes back with a `Death`, and one that storage failed with its `OSError`. Any other
        exception that a task raised is raised here.
        """

    def close(self, on_each_worker: Callable[[], None] | None = None, wait_s: float = 1.0) -> None:
        """Give up the tasks that are left, and call a function once on each worker that answers in time."""


def task_name(name: str) -> str:
    """Make a workload's name one word. The dashboard groups tasks by the start of their key, and may cut it short."""
    return re.sub(r"\W+", "_", name)
