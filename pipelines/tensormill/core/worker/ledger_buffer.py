"""Gather the ledger of a task's part, in item order."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.core.changes.input_files import CHANGING, content_of, stamp_of_opened
from tensormill.core.worker.messages import Task
from tensormill.dataset.digest import Hashes, item_digests
from tensormill.dataset.ledger import BUILT, LEDGER_SCHEMA, OUTCOME_COLUMNS, Outcome
from tensormill.store.copies import absolute
from tensormill.store.urls import is_url


class LedgerBuffer:
    """Holds an entry for each of the task's first `done` items. An item's place is its index in the task."""

    def __init__(self, task: Task, recipe: str) -> None:
        self._task, self._recipe = task, recipe
        self.done = self.built = 0
        self.stamps, self.contents = np.zeros((2, len(task)), np.uint64)
        self.outcomes: dict[int, Outcome] = {}  # by place: the computed items that have no rows
        self.counts = np.zeros(len(task), np.int64)
        self._signatures: dict[str | None, int] = {None: 0}
        self._signature_of = np.zeros(len(task), np.int32)
        self._opened: dict[int, tuple[list[str], int, int]] = {}
        self._copied: list[tuple[int, pa.Table]] = []

    def add_one(self, count: int, signature: str) -> None:
        self.counts[self.done], self._signature_of[self.done] = count, self._number(signature)
        self.done += 1
        self.built += 1

    def add_outcome(self, outcome: Outcome, signature: str | None = None) -> None:
        self.outcomes[self.done], self._signature_of[self.done] = outcome, self._number(signature)
        self.done += 1

    def add_batch(
        self,
        counts: NDArray[np.int64],
        signatures: Sequence[str],
        which: NDArray[np.int32],
        rest: Mapping[int, Outcome],
    ) -> None:
        """`which` picks a signature for each item that has rows, and `rest` has the others' outcomes by index."""
        span = slice(self.done, self.done + len(counts))
        self.counts[span] = counts
        self._signature_of[span][counts > 0] = np.array([self._number(one) for one in signatures], np.int32)[which]
        self.outcomes.update((self.done + index, rest[index]) for index in sorted(rest))
        self.done += len(counts)
        self.built += len(counts) - len(rest)

    def add_copied(self, entries: pa.Table) -> None:
        """Add entries of older ledgers as they are."""
        self._copied.append((self.done, entries))
        self.counts[self.done : self.done + len(entries)] = entries["rows"]
        self.done += len(entries)

    def note_opened(self, place: int, files: Sequence[Path], opened: Mapping[str, tuple[str, int]]) -> None:
        """Record the files that were opened for one item: by their absolute path, each as it was given and its stamp.

        They are stored relative to the item's own first file, so that they are found again if the inputs move.
        """
        paths = sorted(opened)
        content = content_of(paths)
        if any(stamp_of_opened([path]) != opened[path][1] for path in paths):
            self.stamps[place] = CHANGING
        names = [_relative(path, absolute(files[0].parent)) if files else opened[path][0] for path in paths]
        if any(not name.isprintable() for name in names):  # Parquet holds only UTF-8, so the item is always redone.
            self.stamps[place], names = CHANGING, []
        self._opened[place] = names, stamp_of_opened(paths), content

    def row_keys(self) -> pa.Array:
        """The key of each row's item."""
        return self._task.keys.take(np.repeat(np.arange(self.done), self.counts[: self.done]))

    def table(self, row_hashes: Hashes) -> pa.Table:
        counts, outcomes = self.counts[: self.done], [Outcome(BUILT), *self.outcomes.values()]
        outcome_of, opened_of = self._picks(list(self.outcomes)), self._picks(list(self._opened))
        columns = {
            n: pa.array([getattr(o, n) for o in outcomes], pa.string()).take(outcome_of) for n in OUTCOME_COLUMNS
        }
        for index, name in enumerate(("opened", "opened_stamp", "opened_content")):
            values = [None, *(one[index] for one in self._opened.values())]
            columns[name] = pa.array(values, LEDGER_SCHEMA.field(name).type).take(opened_of)
        columns |= {name: self._task.items[name][: self.done] for name in ("key", "key_hash", "version")}
        columns |= {
            "stamp": self.stamps[: self.done],
            "content": self.contents[: self.done],
            "recipe": pa.repeat(self._recipe, self.done),
            "rows": counts,
            "digest": item_digests(row_hashes, counts),
            "signature": pa.array(list(self._signatures), pa.string()).take(self._signature_of[: self.done]),
        }
        computed, pieces, start = pa.table(columns, LEDGER_SCHEMA), [], 0
        for place, entries in self._copied:
            pieces += [computed[start:place], entries]
            start = place + len(entries)
        table = pa.concat_tables([*pieces, computed[start:]])
        for name in ("key", "key_hash", "digest"):  # A copied item's digest changes if the schema has.
            table = table.set_column(LEDGER_SCHEMA.get_field_index(name), name, computed[name])
        return table

    def _number(self, signature: str | None) -> int:
        return self._signatures.setdefault(signature or None, len(self._signatures))

    def _picks(self, places: list[int]) -> NDArray[np.int32]:
        """[done]: 1 at the first of these places, 2 at the second and so on, and 0 elsewhere."""
        picks = np.zeros(len(self._task), np.int32)
        picks[places] = np.arange(len(places)) + 1
        return picks[: self.done]


def signatures_in(ledger: pa.Table) -> dict[str, list[str]]:
    """The signatures of a ledger in order of first use, each with the outcomes of the items that have it."""
    names = pc.unique(ledger["signature"]).drop_null().to_pylist()
    is_built = pc.equal(ledger["outcome"], BUILT)
    groups = {BUILT: is_built, "misfit": pc.invert(is_built)}
    held = {outcome: set(pc.unique(ledger["signature"].filter(mask)).to_pylist()) for outcome, mask in groups.items()}
    return {name: [outcome for outcome in held if name in held[outcome]] for name in names}


def _relative(path: str, folder: str) -> str:
    """No relative path leads out of a bucket or into one."""
    if not is_url(path) and not is_url(folder):
        return os.path.relpath(path, folder)
    return os.path.relpath(f"/{path}", f"/{folder}") if path.split("/")[:3] == folder.split("/")[:3] else path
