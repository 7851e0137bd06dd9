"""Turn what the workers are doing into words: each worker's item, the stragglers, and how many workers are needed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensormill.core.contract.events import Progress
from tensormill.core.worker.messages import SETUP_SPAN
from tensormill_cluster.execution.executor import Activity

_SLOW_S, _TIMES_THE_USUAL = 10.0, 5
_SLOW_AT_FIRST_S = 60.0  # This applies until an item has finished, and to setting up and writing.
_NAMED_AT_ONCE, _AGAIN_AFTER_TIMES = 3, 4


class WorkerRow(NamedTuple):
    worker: str
    item: str
    seconds: float
    straggler: bool


class ActivityWatch:
    """Follows one stage. It names each straggler once, and again whenever its time has grown fourfold."""

    def __init__(self, stage: str, say: Callable[[str], None]) -> None:
        self._stage, self._say = stage, say
        self._named_at_s: dict[str, float] = {}

    def rows(self, activities: Sequence[Activity[Any]], progress: Progress | None, slots: int) -> list[WorkerRow]:
        """Describe each busy worker, the longest first, and tell the user about new stragglers."""
        usual_s = _usual_s(progress, slots)
        rows = []
        for one in sorted((one for one in activities if one.worker), key=lambda one: -one.seconds):
            count = one.span[1] - one.span[0] if one.span else 0
            slow_s = max(_SLOW_S, _TIMES_THE_USUAL * usual_s * count) if usual_s and count else _SLOW_AT_FIRST_S
            rows.append(WorkerRow(one.worker, _item(one), one.seconds, one.seconds >= slow_s))
        self._name_stragglers([row for row in rows if row.straggler], usual_s, slots - len(rows))
        return rows

    def _name_stragglers(self, stragglers: list[WorkerRow], usual_s: float | None, idle: int) -> None:
        known = {row.item: self._named_at_s.get(row.item, 0.0) for row in stragglers}
        due = [row for row in stragglers if row.seconds >= _AGAIN_AFTER_TIMES * known[row.item]]
        self._named_at_s = known | {row.item: row.seconds for row in due}
        usual = "" if usual_s is None else f", where an item's average is {float(f'{usual_s:.2g}'):g} s"
        waiting = f"; {idle} other worker{'s are' if idle > 1 else ' is'} idle" if idle > 0 else ""
        for row in due[:_NAMED_AT_ONCE]:
            self._say(f"{self._stage}: slow: {row.item} has taken {row.seconds:.0f} s on {row.worker}{usual}{waiting}")
        if len(due) > _NAMED_AT_ONCE:
            self._say(f"{self._stage}: {len(due) - _NAMED_AT_ONCE} more are slow, and the /build page lists them")


def demand(activities: Sequence[Activity[Any]], progress: Progress | None) -> int | None:
    """Return how many workers the rest of a stage can use, or None while more tasks may still be cut."""
    if progress is None:
        return None
    left = progress.total - progress.done
    if not all(hasattr(one.task, "keys") for one in activities):
        return left
    handed_out = sum(one.task.stop - one.task.start for one in activities)
    # Until an item is done, one task may hold them all, to find the schema.
    return len(activities) if handed_out >= left and (progress.done or left <= 1) else None


def _usual_s(progress: Progress | None, slots: int) -> float | None:
    if progress is None or not progress.done:
        return None
    if progress.seconds:
        return sum(spent for step, spent in progress.seconds.items() if step != "set up") / progress.done
    return None if slots < 1 else progress.elapsed_s / max(1.0, progress.done / slots)


def _item(activity: Activity[Any]) -> str:
    if activity.span == SETUP_SPAN:
        return "(setting up)"
    if activity.span is None or activity.span[0] < 0:
        return "(reading or writing files)"
    (first, last), task = activity.span, activity.task
    if not hasattr(task, "keys"):
        return f"task {first + 1}"
    key = task.keys[first - task.start].as_py() if 0 <= first - task.start < len(task.keys) else f"item {first}"
    return f"{key} and {last - first - 1:,} more" if last - first > 1 else str(key)
