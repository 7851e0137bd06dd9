"""Gather the ledger of a task's part, in item order."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensormill.core.worker.messages import Task
from tensormill.dataset.digest import Hashes, item_digests
from tensormill.dataset.ledger import BUILT, LEDGER_SCHEMA, OUTCOME_COLUMNS, Outcome


class LedgerBuffer:
    """Holds an entry for each of the task's first `done` items. An item's place is its index in the task."""

    def __init__(self, task: Task, recipe: str) -> None:
        self._task, self._recipe = task, recipe
        self.done = self.built = 0
        self.stamps, self.contents = np.zeros((2, len(task.keys)), np.uint64)
        self.outcomes: dict[int, Outcome] = {}  # by place: the computed items that have no rows
        self._counts = np.zeros(len(task.keys), np.int64)
        self._copied: list[tuple[int, pa.Table]] = []

    def add_built(self, row_counts: Sequence[int]) -> None:
        self._counts[self.done : self.done + len(row_counts)] = row_counts
        self.done += len(row_counts)
        self.built += len(row_counts)

    def add_outcome(self, outcome: Outcome) -> None:
        self.outcomes[self.done] = outcome
        self.done += 1

    def add_copied(self, entries: pa.Table) -> None:
        """Add entries of an older ledger as they are."""
        self._copied.append((self.done, entries))
        self._counts[self.done : self.done + len(entries)] = entries["rows"]
        self.done += len(entries)

    def row_keys(self) -> pa.Array:
        """The key of each row's item."""
        return self._task.keys.take(np.repeat(np.arange(self.done), self._counts[: self.done]))

    def table(self, row_hashes: Hashes) -> pa.Table:
        counts, which = self._counts[: self.done], np.zeros(self.done, np.int32)
        which[list(self.outcomes)] = np.arange(len(self.outcomes)) + 1
        outcomes = [Outcome(BUILT), *self.outcomes.values()]
        columns = {n: pa.array([getattr(o, n) for o in outcomes], pa.string()).take(which) for n in OUTCOME_COLUMNS}
        columns |= {
            "key": self._task.keys[: self.done],
            "version": self._task.versions[: self.done],
            "stamp": self.stamps[: self.done],
            "content": self.contents[: self.done],
            "recipe": pa.repeat(self._recipe, self.done),
            "rows": counts,
            "digest": item_digests(row_hashes, counts),
        }
        computed, pieces, start = pa.table(columns, LEDGER_SCHEMA), [], 0
        for place, entries in self._copied:
            pieces += [computed[start:place], entries]
            start = place + len(entries)
        return pa.concat_tables([*pieces, computed[start:]])
