"""What earlier runs left in a dataset's folder: the manifest, the journal, and the parts that can still be used."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.ledger import BUILT, Header, Ledger, read_ledger
from tensormill.dataset.manifest import Journal, Manifest, Recipes, read_journal, read_manifest
from tensormill.dataset.parts import Part, run_of
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.status import live_part_names
from tensormill.store import disk
from tensormill.store.contract import Store, overlapped, size_in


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
    """The usable parts, oldest run first. Their ledgers' entries are numbered end to end, from each of `starts`."""

    parts: list[Header]
    starts: NDArray[np.int64]
    built: Counter[str]  # for each recipe that an entry names, how many built items have it
    last_run: int


def read_state(store: Store) -> State:
    manifest, journal = read_manifest(store), read_journal(store)
    if manifest and journal and journal.run <= manifest.run and not journal.damaged:
        journal = None  # The build was killed just after it committed.
    return State(manifest, journal)


def read_history(store: Store, state: State) -> History:
    """Parts that are damaged, or whose files are missing or of another size, are left out, and so are redone."""
    names = live_part_names(store, state.manifest)
    history = history_of(
        store, [n for n in names if n not in state.damaged], state.manifest.parts if state.manifest else ()
    )
    runs = [run_of(name) or 0 for name in names] + [one.run for one in (state.manifest, state.journal) if one]
    return replace(history, last_run=max(runs, default=0))


def history_of(store: Store, names: Sequence[str], committed: Sequence[Part]) -> History:
    recorded, parts, sizes = {part.name: part for part in committed}, [], []
    built: Counter[str] = Counter()

    def read(name: str) -> Ledger | None:
        try:
            return read_ledger(store, name, ["recipe", "outcome"], dictionaries=True)
        except (OSError, ValueError, KeyError, TypeError) as error:
            if disk.is_outage(error):
                raise
            return None

    listed = store.snapshot()
    for name, ledger in zip(names, overlapped(store, read, names), strict=True):
        if ledger and recorded.get(name, part := ledger.header.part) == part and present(listed, [part]):
            parts.append(ledger.header)
            sizes.append(len(ledger.table))
            recipes = ledger.table["recipe"]
            built.update(dict.fromkeys(pc.unique(recipes).to_pylist(), 0))
            for counted in pc.value_counts(
                recipes.filter(pc.is_in(ledger.table["outcome"], pa.array([BUILT])))
            ).to_pylist():
                built[counted["values"]] += counted["counts"]
    return History(parts, offsets_of(sizes), built, 0)


def present(store: Store, parts: Sequence[Part]) -> bool:
    """Whether all files of these parts are there in their right size. Give a snapshot, to ask a bucket only once."""
    return all(size_in(store, path) == stored.size for part in parts for path, stored in part.files.items())
