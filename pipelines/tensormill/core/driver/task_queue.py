"""The items that no task has yet, and how many of them the next task should take."""

import bisect
import math

import numpy as np

from tensormill.core.planning.listing import Verdict
from tensormill.core.planning.plan import COPY, LEAVE, Plan
from tensormill.core.worker.messages import Receipt, Task
from tensormill.core.worker.task import PART_BYTES
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.schema import Field

_FIRST_S, _SHORTEST_S, _LONGEST_S = 0.4, 0.25, 20.0
_FIRST_ITEMS, _MOST_ITEMS = 4_096, 50_000
_MOST_TASKS_A_SECOND = 50  # or a large cluster would ask for more than the driver can give


class Backlog:
    """Tasks start long, to keep parts few, and shorten as the work runs out, so that workers end together.

    Each also has a time budget, and what it does not reach comes back here: a wrong guess costs little.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        edges = np.flatnonzero(np.diff(plan.actions != LEAVE, prepend=False, append=False)).tolist()
        self._runs = list(zip(edges[::2], edges[1::2], strict=True))
        self._work_before = offsets_of(plan.actions > COPY)  # [items + 1]: how many need computing
        self._work_left = plan.to_compute
        self._began_s = 0.0
        self.item_s: float | None = None
        self._item_bytes = 0.0
        self.verdicts: dict[int, Verdict] = dict(plan.listing.verdicts)
        self.suspects: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._runs)

    def give_back(self, start: int, stop: int) -> None:
        if start < stop:
            self._work_left += self._work_in(start, stop)
            place = bisect.bisect(self._runs, (start, stop))
            if place < len(self._runs) and self._runs[place][0] == stop and stop not in self.suspects:
                stop = self._runs.pop(place)[1]
            self._runs.insert(place, (start, stop))

    def learn(self, receipt: Receipt) -> None:
        if receipt.computed:
            item_s, item_bytes = receipt.work_s / receipt.computed, receipt.nbytes / receipt.done
            weight = 1.0 if self.item_s is None else 0.5
            self.item_s = weight * item_s + (1 - weight) * (self.item_s or 0.0)
            self._item_bytes = weight * item_bytes + (1 - weight) * self._item_bytes
            self._began_s += receipt.work_s

    def take(self, schema: dict[str, Field] | None, slots: int) -> Task:
        wanted, budget_s = self._size(schema is None, slots)
        start, end = self._runs.pop(0)
        reach = int(np.searchsorted(self._work_before, self._work_before[start] + wanted, "right")) - 1
        stop = min(end, reach, start + _MOST_ITEMS)
        if stop < end:
            self._runs.insert(0, (stop, end))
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
        longest_s = min(_LONGEST_S, max(1.0, 2 * self._began_s / slots))
        task_s = max(_SHORTEST_S, slots / _MOST_TASKS_A_SECOND, min(longest_s, share * item_s))
        wanted = min(task_s / item_s, 0.9 * PART_BYTES / max(self._item_bytes, 1.0))
        return max(1, round(wanted)), 1.5 * task_s

    def _work_in(self, start: int, stop: int) -> int:
        return int(self._work_before[stop] - self._work_before[start])

    def _task(self, start: int, stop: int, schema: dict[str, Field] | None, budget_s: float) -> Task:
        listing, history, span = self._plan.listing, self._plan.history, slice(start, stop)
        sources = self._plan.sources[span]
        parts = np.searchsorted(history.starts, sources, "right") - 1
        return Task(
            start=start,
            keys=listing.keys[span].to_pylist(),
            packed=listing.packed[span].to_pylist(),
            versions=listing.versions[span],
            stamps=listing.stamps[span],
            actions=self._plan.actions[span],
            source_parts=parts,
            source_entries=sources - history.starts[parts],
            sources={index: history.parts[index] for index in np.unique(parts[sources >= 0]).tolist()},
            verdicts={p: self.verdicts[p] for p in range(start, stop) if p in self.verdicts} if self.verdicts else {},
            suspects=frozenset(self.suspects.intersection(range(start, stop)) if self.suspects else ()),
            schema=schema,
            budget_s=budget_s,
            item_s=self.item_s,
        )
