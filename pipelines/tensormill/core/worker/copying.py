"""Copy unchanged items from old parts into a task's new part, in whatever order they are now listed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensormill.core.planning.matching import COPY
from tensormill.core.worker.messages import PART_BYTES, Run, Task
from tensormill.core.worker.old_parts import OldPart, row_indices
from tensormill.dataset.rows import Rows, concatenate, offsets_of
from tensormill.dataset.schema import Schema


class Copier:
    def __init__(self, run: Run, task: Task) -> None:
        self._run, self._task = run, task
        self._open: OldPart | None = None

    def part_of(self, place: int) -> OldPart:
        """The old part that holds an item's earlier entry. Only the latest one stays open."""
        header = self._task.headers[int(self._task.old_parts[place])]
        if self._open is None or self._open.header is not header:
            self._open = OldPart(self._run.store, header)
        return self._open

    def copy(self, place: int) -> tuple[pa.Table, Rows | None, Schema]:
        """The entries and rows of as many items from `place` on as can be copied in one go, and the rows' schema."""
        task, stop = self._task, self._stop(place)
        parts, entries, pieces = task.old_parts[place:stop], [], []
        schema: Schema = {}
        order = np.argsort(parts, kind="stable")
        for places in np.split(place + order, np.flatnonzero(np.diff(parts[order])) + 1):
            old = self.part_of(int(places[0]))
            entries.append(
                (old.entries if self._run.declared else old.with_signatures()).take(task.old_entries[places])
            )
            if rows := old.rows(task.old_entries[places]):
                pieces.append(rows)
                schema = old.schema
        table, rows = pa.concat_tables(entries), concatenate(pieces) if pieces else None
        if (np.diff(order) < 0).any():
            back, counts = np.argsort(order), table["rows"].to_numpy()
            table, rows = table.take(back), rows and rows.take(row_indices(offsets_of(counts)[back], counts[back]))
        return table, rows, schema

    def _stop(self, place: int) -> int:
        """One go ends where copying does, where the old parts' schema changes, or at about a part's worth of rows."""
        task = self._task
        parts, actions = task.old_parts[place:], task.actions[place:]
        schema = task.headers[int(parts[0])].schema
        alike = [index for index, header in task.headers.items() if header.schema == schema]
        item_bytes = np.zeros(max(task.headers) + 2)
        for index, header in task.headers.items():
            item_bytes[index] = sum(file.size for file in header.part.files.values()) / max(1, header.part.rows)
        going = (actions == COPY) & np.isin(parts, alike) & (np.cumsum(item_bytes[parts]) < PART_BYTES)
        return place + (len(going) if going.all() else max(1, int(going.argmin())))


def built_signatures(entries: pa.Table) -> list[str]:
    return list(pc.unique(entries["signature"].filter(pc.greater(entries["rows"], 0))).drop_null().to_pylist())
