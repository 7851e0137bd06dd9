"""What earlier runs left in a dataset's folder: every usable ledger entry, in columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.ledger import Header, read_ledger
from tensormill.dataset.manifest import Journal, Manifest, NewerFormat, Recipes, read_journal, read_manifest
from tensormill.dataset.parts import Part, run_of
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.status import live_part_names
from tensormill.errors import Refused
from tensormill.store import disk
from tensormill.store.contract import Store, size_in

_COLUMNS = {
    "key": pa.string(),
    "version": pa.uint64(),
    "stamp": pa.uint64(),
    "content": pa.uint64(),
    "recipe": pa.dictionary(pa.int32(), pa.string()),
    "outcome": pa.dictionary(pa.int32(), pa.string()),
    "kind": pa.dictionary(pa.int32(), pa.string()),
}


@dataclass(frozen=True)
class State:
    """A folder's manifest and journal, either of which may be missing."""

    manifest: Manifest | None
    journal: Journal | None

    @property
    def recipes(self) -> Recipes | None:
        latest = self.journal or self.manifest
        return latest.recipes if latest else None

    @property
    def damaged(self) -> tuple[str, ...]:
        return self.journal.damaged if self.journal else ()


@dataclass(frozen=True)
class History:
    """`entries` holds the ledgers of `parts` end to end, oldest run first; `starts` says where each begins."""

    parts: list[Header]
    starts: NDArray[np.int64]
    entries: pa.Table
    last_run: int

    def __len__(self) -> int:
        return int(self.starts[-1])

    def numbers(self, column: str) -> NDArray[Any]:
        return np.asarray(self.entries[column].to_numpy())

    def where(self, column: str, *values: str) -> NDArray[np.bool_]:
        """[entries]: whether a text column holds one of the values."""
        found = pc.is_in(self.entries[column], pa.array(values, pa.string()))
        return np.array(found.to_numpy(), bool)

    def spread(self, per_part: Any, dtype: Any = bool) -> NDArray[Any]:
        """[entries]: each entry's part's value."""
        return np.repeat(np.array(per_part, dtype), np.diff(self.starts))


def read_state(store: Store, *, overwrite: bool) -> State:
    try:
        manifest, journal = read_manifest(store), read_journal(store)
    except NewerFormat:
        raise
    except Refused:
        if not overwrite:
            raise
        return State(None, None)
    if manifest and journal and journal.run == manifest.run and not journal.damaged:
        journal = None  # the build was killed just after it committed
    return State(manifest, journal)


def read_history(store: Store, state: State) -> History:
    """Parts that are damaged, or whose files are missing or of another size, are left out, and so redone."""
    committed = {part.name: part for part in state.manifest.parts} if state.manifest else {}
    names = live_part_names(store, state.manifest)
    parts, tables = [], [pa.schema(_COLUMNS).empty_table()]
    for name in names if state.recipes else ():
        try:
            ledger = read_ledger(store, name, list(_COLUMNS))
        except (OSError, ValueError, KeyError, TypeError) as error:
            if disk.is_outage(error):
                raise
            continue
        if (
            name not in state.damaged
            and committed.get(name, ledger.header.part) == ledger.header.part
            and present(store, ledger.header.part)
        ):
            parts.append(ledger.header)
            tables.append(ledger.table.cast(pa.schema(_COLUMNS)))
    runs = [run_of(name) or 0 for name in names] + [s.run for s in (state.manifest, state.journal) if s]
    starts = offsets_of([len(table) for table in tables[1:]])
    return History(parts, starts, pa.concat_tables(tables), max(runs, default=0))


def present(store: Store, part: Part) -> bool:
    return all(size_in(store, path) == stored.size for path, stored in part.files.items())
