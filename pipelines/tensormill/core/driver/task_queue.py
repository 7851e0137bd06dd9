"""The items that no task has yet, and how many of them the next task should take."""

import bisect
import math

import numpy as np
import pyarrow as pa

from tensormill.core.planning.plan import COPY, LEAVE, Plan
from tensormill.core.worker.messages import PART_BYTES, Receipt, Task
from tensormill.dataset.ledger import Outcome
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.schema import Field

_FIRST_S, _SHORTEST_S, _LONGEST_S = 0.4, 0.25, 20.0
_FIRST_ITEMS, _MOST_ITEMS = 4_096, 50_000
_MOST_TASKS_A_SECOND = 50  # or a large cluster would ask for more than the driver can give


class TaskQueue:
    """Holds the ranges of positions that are still to do, and cuts tasks from the front.

    Tasks are long while much is left, which keeps parts few, and short at the end, so that workers finish together.
    Each has a time budget and gives back what it does not reach, so a wrong guess about its size costs little.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        edges = np.flatnonzero(np.diff(plan.actions != LEAVE, prepend=False, append=False)).tolist()
        self._ranges = list(zip(edges[::2], edges[1::2], strict=True))
        self._work_before = offsets_of(plan.actions > COPY)  # [items + 1]: how many need computing
        self._work_left = plan.to_compute
        self._spent_s = 0.0
        self.item_s: float | None = None
        self._item_bytes = 0.0
        self.decided: dict[int, Outcome] = dict(plan.listing.decided)
        self.suspects: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def give_back(self, start: int, stop: int) -> None:
        if start < stop:
            self._work_left += self._work_in(start, stop)
            place = bisect.bisect(self._ranges, (start, stop))
            if place < len(self._ranges) and self._ranges[place][0] == stop and stop not in self.suspects:
                stop = self._ranges.pop(place)[1]
            self._ranges.insert(place, (start, stop))

    def learn(self, receipt: Receipt) -> None:
        """Update the running averages of an item's time and size."""
        if receipt.computed:
            item_s, item_bytes = receipt.work_s / receipt.computed, receipt.nbytes / receipt.done
            weight = 1.0 if self.item_s is None else 0.5
            self.item_s = weight * item_s + (1 - weight) * (self.item_s or 0.0)
            self._item_bytes = weight * item_bytes + (1 - weight) * self._item_bytes
            self._spent_s += receipt.work_s

    def take(self, schema: dict[str, Field] | None, slots: int) -> Task:
        wanted, budget_s = self._size(schema is None, slots)
        start, end = self._ranges.pop(0)
        reach = int(np.searchsorted(self._work_before, self._work_before[start] + wanted, "right")) - 1
        stop = min(end, reach, start + _MOST_ITEMS)
        if stop < end:
            self._ranges.insert(0, (stop, end))
        self._work_left -= self._work_in(start, stop)
        return self._task(start, stop, schema, budget_s)

    def _size(self, finding_schema: bool, slots: int) -> tuple[int, float]:
        """How many items to compute, and the time budget."""
        if finding_schema:
            return _FIRST_ITEMS, _LONGEST_S
        share = math.ceil(self._work_left / (2 * slots))
        if self.item_s is None:
            return max(1, min(share, _FIRST_ITEMS)), _FIRST_S
        item_s = max(self.item_s, 1e-7)
        # Early tasks stay short too, so that progress shows and an early kill loses little.
        longest_s = min(_LONGEST_S, max(1.0, 2 * self._spent_s / slots))
        task_s = max(_SHORTEST_S, slots / _MOST_TASKS_A_SECOND, min(longest_s, share * item_s))
        wanted = min(task_s / item_s, 0.9 * PART_BYTES / max(self._item_bytes, 1.0))
        return max(1, round(wanted)), 1.5 * task_s

    def _work_in(self, start: int, stop: int) -> int:
        return int(self._work_before[stop] - self._work_before[start])

    def _task(self, start: int, stop: int, schema: dict[str, Field] | None, budget_s: float) -> Task:
        listing, history, span = self._plan.listing, self._plan.history, slice(start, stop)
        entries = self._plan.entries[span]
        parts = np.searchsorted(history.starts, entries, "right") - 1
        return Task(
            start=start,
            keys=pa.concat_arrays(listing.keys[span].chunks),
            packed=pa.concat_arrays(listing.packed[span].chunks),
            versions=listing.versions[span],
            stamps=listing.stamps[span],
            actions=self._plan.actions[span],
            old_parts=parts,
            old_entries=entries - history.starts[parts],
            headers={index: history.parts[index] for index in np.unique(parts[entries >= 0]).tolist()},
            decided={p: self.decided[p] for p in range(start, stop) if p in self.decided} if self.decided else {},
            suspects=frozenset(self.suspects.intersection(range(start, stop)) if self.suspects else ()),
            schema=schema,
            budget_s=budget_s,
            item_s=self.item_s,
        )
