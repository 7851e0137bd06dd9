"""The items that no task has yet, and how many of them the next task should take."""

import bisect
import math

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.planning.matching import COPY
from tensormill.core.planning.plan import Plan
from tensormill.core.worker.messages import PART_BYTES, Receipt, Task
from tensormill.dataset.ledger import Outcome

_FIRST_S, _SHORTEST_S, _LONGEST_S = 0.4, 0.25, 20.0
_FIRST_ITEMS, _MOST_ITEMS = 4_096, 65_536
# Items that come from no block are packed into their task, of which the driver and the scheduler each hold a copy.
_MOST_PACKED_ITEMS = 16_384
_MOST_TASKS_A_SECOND = 50  # Without this, a large cluster would ask for more than the driver can give.


class TaskQueue:
    """Holds the ranges of positions that are still to do, and cuts tasks from the front.

    Tasks are long while much is left, which keeps parts few, and short at the end, so that workers finish together.
    Each has a time budget and gives back what it does not reach, so a wrong guess about its size costs little.
    """

    def __init__(self, plan: Plan, batch_step: int = 1) -> None:
        self._plan, self._batch_step = plan, batch_step
        self._most_items = _MOST_ITEMS if any(page.block for page in plan.listing.pages) else _MOST_PACKED_ITEMS
        self._ranges = list(plan.ranges)
        self._work_left = plan.to_compute
        self._spent_s = self._item_bytes = 0.0
        self.item_s: float | None = None
        self.decided: dict[int, Outcome] = {}  # by position: items that ended their worker too often
        self.suspects: set[int] = set()
        self.breaks: set[int] = set()  # positions that a task may start at, but not run across
        self.export_early = True

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def give_back(self, task: Task, start: int, stop: int) -> None:
        """Queue some of a task's positions again."""
        if start < stop:
            self._work_left += int((task.actions[start - task.start : stop - task.start] > COPY).sum())
            place = bisect.bisect(self._ranges, (start, stop))
            follows = place < len(self._ranges) and self._ranges[place][0] == stop
            if follows and stop not in self.suspects and stop not in self.breaks:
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

    def take(self, signature: str, slots: int) -> Task:
        wanted, budget_s = self._size(slots)
        wanted += -wanted % self._batch_step
        start, end = self._ranges.pop(0)
        records = self._plan.window(start, min(end, start + min(wanted + 1, self._most_items)))
        if (records["action"] == COPY).any():  # Copying is cheap, so only the items to compute count.
            records = self._plan.window(start, min(end, start + self._most_items))
        work = np.cumsum(records["action"] > COPY)
        records = records[: np.searchsorted(work, wanted, "right")]
        if start + len(records) < end:
            self._ranges.insert(0, (start + len(records), end))
        self._work_left -= int(work[len(records) - 1])
        return self._task(start, records, signature, budget_s)

    def _size(self, slots: int) -> tuple[int, float]:
        """How many items to compute, and the time budget."""
        share = math.ceil(self._work_left / (2 * slots))
        if self.item_s is None:
            return max(1, min(share, _FIRST_ITEMS)), _FIRST_S
        item_s = max(self.item_s, 1e-7)
        # Early tasks stay short too, so that progress shows and an early kill loses little.
        longest_s = min(_LONGEST_S, max(1.0, 2 * self._spent_s / slots))
        task_s = max(_SHORTEST_S, slots / _MOST_TASKS_A_SECOND, min(longest_s, share * item_s))
        wanted = min(task_s / item_s, 0.9 * PART_BYTES / max(self._item_bytes, 1.0))
        return max(1, round(wanted)), 1.5 * task_s

    def _task(self, start: int, records: NDArray[np.void], signature: str, budget_s: float) -> Task:
        listing, history, stop = self._plan.listing, self._plan.history, start + len(records)
        items, entries = _numbered(listing.read(start, stop), records["repeat"]), records["entry"]
        parts = np.searchsorted(history.starts, entries, "right") - 1
        unreadable = np.flatnonzero(items["decided"].is_valid()).tolist()
        decided = {start + p: msgspec.json.decode(items["decided"][p].as_py(), type=Outcome) for p in unreadable}
        return Task(
            start=start,
            items=items.drop_columns("decided"),
            blocks=[(page.block, page.first, page.count) for page in listing.cut(start, stop) if page.block],
            actions=records["action"].copy(),
            old_parts=parts.astype(np.int32),
            old_entries=(entries - history.starts[parts]).astype(np.int32),
            headers={index: history.parts[index] for index in np.unique(parts[entries >= 0]).tolist()},
            decided=decided | {p: one for p, one in self.decided.items() if start <= p < stop},
            suspects=frozenset(p for p in self.suspects if start <= p < stop),
            signature=signature,
            budget_s=budget_s,
            item_s=self.item_s,
            export_early=self.export_early,
        )


def _numbered(items: pa.Table, repeats: NDArray[np.uint32]) -> pa.Table:
    """Give the items that repeat a key their own: KEY#2, KEY#3 and so on."""
    if not repeats.any():
        return items
    numbers = pa.array(repeats + 1, mask=repeats == 0).cast(pa.string())
    keys = pc.binary_join_element_wise(items["key"], numbers, "#", null_handling="skip")
    hashes = items["key_hash"].to_numpy() + repeats
    return items.set_column(0, "key", keys).set_column(1, "key_hash", pa.array(hashes))
