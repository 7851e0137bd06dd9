"""Run tasks one at a time in this process, where a debugger can reach them."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic

from tensormill_cluster.execution.executor import Death, Result, Task, Workload


class InProcessExecutor(Generic[Task, Result]):
    """An `Executor` that is also its tasks' `Watch`. It has no time limit, and a crash ends the whole process."""

    slots = 1

    def __init__(self, workload: Workload[Task, Result]) -> None:
        self.workload = workload
        self.waiting: deque[Task] = deque()

    def __len__(self) -> int:
        return len(self.waiting)

    def submit(self, tasks: Sequence[Task]) -> None:
        self.waiting.extend(tasks)

    def collect(self, timeout_s: float) -> list[tuple[Task, Result | Death | OSError]]:
        if not self.waiting:
            return []
        task = self.waiting.popleft()
        try:
            return [(task, self.workload.function(task, self))]
        except OSError as error:
            return [(task, error)]

    def close(self, on_each_worker: Callable[[], None] | None = None, wait_s: float = 1.0) -> None:
        self.waiting.clear()
        if on_each_worker:
            on_each_worker()

    def begin(self, start: int, stop: int, *, at_least_s: float = 0.0) -> None:
        pass

    def rest(self) -> None:
        pass
