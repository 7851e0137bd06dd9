"""Call a function on the workers and yield its results in order, for exports and combining stages."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tensormill.errors import Unfinished
from tensormill_cluster.execution.executor import LOST, TIMEOUT, WAVE_TASKS, Death, Executor, Watch

R = TypeVar("R")

_TRIES = {TIMEOUT: 1, LOST: 8}
"""How often a call may end its worker in each way before the command stops. Other ways get three tries."""


def call_watched(task: tuple[int, Any], watch: Watch, function: Callable[[Any], R]) -> R:
    """The workload of `ordered_map`. A task is a call's index and its argument."""
    index, argument = task
    watch.begin(index, index + 1)
    return function(argument)


def ordered_map(executor: Executor[tuple[int, Any], R], name: str, arguments: Sequence[Any]) -> Iterator[R]:
    """Only a few calls run ahead of the one whose turn it is, so that waiting results take little memory."""
    ready: dict[int, R] = {}
    deaths: Counter[tuple[int, str]] = Counter()
    sent = turn = 0
    try:
        while turn < len(arguments):
            ahead = 4 * max(1, executor.slots)
            while sent < len(arguments) and (room := ahead - (sent - turn)) >= ahead // 4:
                wave = range(sent, min(len(arguments), sent + min(room, WAVE_TASKS)))
                executor.submit([(index, arguments[index]) for index in wave])
                sent = wave.stop
            for task, result in executor.collect(1.0):
                if isinstance(result, OSError):
                    raise result
                if not isinstance(result, Death):
                    ready[task[0]] = result
                    continue
                deaths[task[0], result.kind] += 1
                if deaths[task[0], result.kind] >= _TRIES.get(result.kind, 3):
                    raise Unfinished(
                        f"{name}: task {task[0] + 1} of {len(arguments)} cannot finish: {result.reason}. If it ran out "
                        f"of memory, give the workers more (--memory-limit).\n{result.stack or ''}".rstrip()
                    )
                executor.submit([task])
            while turn in ready:
                yield ready.pop(turn)
                turn += 1
    finally:
        executor.close()
