"""A dataset as it lies on disk, for code that reads it in order: exports, combining stages, reports."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from tensormill.dataset.ledger import read_ledger
from tensormill.dataset.manifest import (
    MANIFEST,
    Manifest,
    read_manifest_file,
    require_manifest,
    version_numbers,
    version_path,
)
from tensormill.dataset.moved_parts import following_moves
from tensormill.dataset.rows import Rows
from tensormill.dataset.schema import ITEM_COLUMN, is_hidden
from tensormill.dataset.sequence import PartSequence
from tensormill.errors import Refused, nearest
from tensormill.store.bucket_path import path_of
from tensormill.store.contract import Store, overlapped
from tensormill.store.folder import Folder


class StoredDataset:
    """The rows of the manifest's parts, with the fields that combining stages added.

    It pickles as its place and its version, so it can be an argument of any number of tasks, and stays the same
    dataset while later builds commit.
    """

    def __init__(self, store: Store, manifest: Manifest | None = None, draft_path: str = MANIFEST) -> None:
        self.store = store
        self.manifest = manifest or require_manifest(store)
        self._manifest_path = draft_path
        self.main = PartSequence(following_moves(store), self.manifest.schema, self.manifest.parts)
        added = [PartSequence(store.at(c.folder), c.schema, c.parts) for c in self.manifest.combined.values()]
        self._sequences = {name: parts for parts in (self.main, *added) for name in parts.schema}
        self.all_fields = {name: parts.schema[name] for name, parts in self._sequences.items()}
        self.schema = {name: field for name, field in self.all_fields.items() if not is_hidden(name)}

    def __len__(self) -> int:
        return self.manifest.rows

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.store, self._manifest_path, self.manifest.digest, self.manifest.finished_at)

    @property
    def folder(self) -> Path:
        """The dataset's own folder, `OUT/dataset`."""
        return path_of(str(self.store))

    @property
    def info(self) -> dict[str, Any]:
        """What the pipeline's `info` returned."""
        return self.manifest.info

    def sequence(self, name: str) -> PartSequence:
        """The parts that hold a field."""
        if name == ITEM_COLUMN:
            return self.main
        if name not in self._sequences:
            raise KeyError(f'the dataset has no column "{name}"; {nearest(name, self.schema)}')
        return self._sequences[name]

    def read(self, start: int, stop: int, names: Sequence[str] | None = None) -> Rows:
        """Rows [start, stop) of the named fields, or of all. "__item__" names each row's item key."""
        names = list(self.schema if names is None else names)
        stop = min(stop, len(self))
        pieces = [
            parts.read(start, stop, [name for name in names if self.sequence(name) is parts])
            for parts in dict.fromkeys(map(self.sequence, names))
        ]
        columns = {name: column for rows in pieces for name, column in rows.columns.items()}
        arrays = {name: array for rows in pieces for name, array in rows.arrays.items()}
        return Rows(max(0, stop - start), columns, arrays)

    def ranges(self) -> list[tuple[int, int]]:
        """Each part's rows as (start, stop): the cheapest way to share out the dataset among tasks."""
        return list(pairwise(self.main.starts.tolist()))

    def ledgers(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Every item's entry, in item order, as one Arrow table a part."""
        return overlapped(self.store, lambda p: read_ledger(self.store, p.name, columns).table, self.manifest.parts)


@lru_cache(maxsize=4)
def _reopen(store: Store | Path, path: str, digest: str, finished_at: str) -> StoredDataset:
    store = Folder(store) if isinstance(store, Path) else store  # The first release pickled a path.
    same_rows = None
    for place in (path, *map(version_path, reversed(version_numbers(store)))):
        if (manifest := read_manifest_file(store, place)) and manifest.digest == digest:
            if manifest.finished_at == finished_at:
                return StoredDataset(store, manifest, path)
            same_rows = same_rows or manifest
    if same_rows is None:
        raise Refused(
            f"{store.at('..')}: moved, or rebuilt so often that the version of {finished_at} is gone. Open it again. "
            "A tag or --keep-versions keeps a version for longer."
        )
    return StoredDataset(store, same_rows, path)
