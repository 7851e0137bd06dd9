"""The list of a build's items. It lies in Parquet files, and the driver holds only a few of them at a time."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tensormill.core.changes.recipe import hash_of
from tensormill.core.contract.source import LEARNED_KEY, Block, Source
from tensormill.core.planning.item_source import ItemSource, files_in
from tensormill.dataset.parts import read_parquet
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.sequence import spans
from tensormill.export.contract import Work
from tensormill.store import disk
from tensormill.store.contract import Damaged, Store, Stored, inspect_in, overlapped, read_json, write_json

BLOCKS = "blocks"
"""The folder of a dataset in which the listings of blocks are kept. It is only a cache."""

_INDEX = f"{BLOCKS}/index.json"
_TASK_BYTES, _MOST_BLOCKS_A_TASK = 16 << 20, 256


@dataclass(frozen=True)
class Page:
    """`count` rows of one file of the list, from row `skip` on. The first is item `first` of its block."""

    store: Store
    path: str
    count: int
    block: Block | None = None
    first: int = 0
    skip: int = 0

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return read_parquet(self.store.mapped(self.path), columns).slice(self.skip, self.count)

    def cut(self, start: int, stop: int) -> "Page":
        return replace(self, count=stop - start, first=self.first + start, skip=self.skip + start)


class Listing:
    """Pages end to end. An item's position is its index in all of them. `stamp` changes when any item may have."""

    def __init__(self, pages: Sequence[Page], stamp: str) -> None:
        self.pages, self.stamp = list(pages), stamp
        self.starts = offsets_of([page.count for page in pages])
        self._open: dict[Page | str, pa.Table] = {}

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return Listing, ([replace(page, block=None) for page in self.pages], self.stamp)

    def cut(self, start: int, stop: int) -> list[Page]:
        return [self.pages[index].cut(low, high) for index, low, high in spans(self.starts, start, stop)]

    def read(self, start: int, stop: int) -> pa.Table:
        """The items [start, stop), in buffers of their own, so that they pickle without the rest of their page."""
        tables = [self._file(page).slice(page.skip, page.count) for page in self.cut(start, stop)]
        chunks = pa.concat_tables(table.replace_schema_metadata() for table in tables)
        return pa.table([pa.concat_arrays(column.chunks) for column in chunks.columns], chunks.column_names)

    def key(self, position: int) -> str:
        return str(self.read(position, position + 1)["key"][0])

    def keys(self) -> Iterator[str]:
        return (key for page in self.pages for key in page.read(["key"])["key"].to_pylist())

    def files(self, positions: Sequence[int]) -> Iterator[list[str]]:
        """The files of the items at these ascending positions."""
        owners = np.searchsorted(self.starts, positions, "right") - 1
        for index, position in zip(owners.tolist(), positions, strict=True):
            page = self.pages[index]
            packed = self._file(page)["packed"][page.skip + position - int(self.starts[index])].as_py()
            yield [] if packed is None or page.path.startswith(BLOCKS) else files_in(packed)

    def take(self, positions: Sequence[int]) -> "Listing":
        return Listing([page for position in positions for page in self.cut(position, position + 1)], self.stamp)

    def _file(self, page: Page) -> pa.Table:
        if page.path not in self._open:
            self._open = dict(list(self._open.items())[-2:]) | {page.path: read_parquet(page.store.mapped(page.path))}
        return self._open[page.path]


@dataclass(frozen=True)
class _ListedBlock:
    """What is remembered of a block: the files of its listing with their item counts."""

    checksum: str | None
    pages: list[tuple[str, int, Stored]]
    learned: str


def list_on_driver(source: ItemSource, scratch: Store, limit: int) -> Listing:
    """List a pipeline's own items into the scratch folder."""
    pages, stamp = [], xxhash.xxh3_64()
    for table in (table for block in source.blocks(limit) for table in source.list(block)):
        pages.append(Page(scratch, f"items-{disk.token()}.parquet", len(table)))
        scratch.put(pages[-1].path, [_page_bytes(table)], sync=False)
        for name in ("key_hash", "version", "stamp"):
            stamp.update(table[name].to_numpy().tobytes())
    return Listing(pages, stamp.hexdigest())


def blocks_stamp(source: Source, blocks: Sequence[Block]) -> str:
    return hash_of([source.identity(), [(block.name, block.stamp) for block in blocks]])


def list_on_workers(
    source: Source, blocks: Sequence[Block], kept: Store, into: Store, work: Work, limit: int, *, trust_stamps: bool
) -> Listing:
    """List the blocks that are new or changed on the workers, and take the others' listings from `kept`.

    New listings are written to `into`. That is the same store, except in a dry run, which changes nothing.
    """
    identity, index = hash_of(source.identity()), _read_index(kept)
    ids = [hash_of([identity, block.name, block.stamp]) for block in blocks]
    by_checksum = {one.checksum: one for one in index.values() if one.checksum}
    known = {name: index[name] for name in ids if name in index and trust_stamps}
    tasks = list(_grouped([block for block, name in zip(blocks, ids, strict=True) if name not in known]))
    results = work.map("list", partial(_list_blocks, source, identity, frozenset(by_checksum), into), tasks)
    fresh = (one for listed in results for one in listed)
    pages, count = [], 0
    with contextlib.closing(results):  # type: ignore[type-var]
        for block, name in zip(blocks, ids, strict=True):
            store = kept
            if name not in known:
                found = next(fresh)
                known[name], store = (by_checksum[found], kept) if isinstance(found, str) else (found, into)
            block, first = replace(block, learned=known[name].learned), 0
            for path, size, _ in known[name].pages:
                pages.append(Page(store, path, size, block, first))
                first += size
            if (count := count + first) >= limit > 0:
                break
    if into is kept and known != index:
        write_json(kept, _INDEX, known)
        used = {_INDEX, *(path for one in known.values() for path, _, _ in one.pages)}
        kept.discard(path for name in kept.names(BLOCKS) if (path := f"{BLOCKS}/{name}") not in used)
    listing = Listing(pages, blocks_stamp(source, blocks))
    return Listing(listing.cut(0, limit), listing.stamp) if 0 < limit < count else listing


def _read_index(store: Store) -> dict[str, _ListedBlock]:
    """A block whose files are missing or damaged is simply listed again."""
    try:
        index = read_json(store, _INDEX, dict[str, _ListedBlock]) or {}
    except Damaged:
        return {}
    listed = store.snapshot()

    def is_intact(one: _ListedBlock) -> bool:
        return all(listed.stat(path) and inspect_in(listed, path) == stored for path, _, stored in one.pages)

    return dict(compress(index.items(), overlapped(store, is_intact, index.values())))


def _grouped(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    group: list[Block] = []
    most_bytes = min(_TASK_BYTES, sum(block.size for block in blocks) // (4 * (os.cpu_count() or 1)))
    for block in blocks:
        group.append(block)
        if len(group) >= _MOST_BLOCKS_A_TASK or sum(one.size for one in group) >= most_bytes:
            yield group
            group = []
    if group:
        yield group


def _list_blocks(
    source: Source, identity: str, known: frozenset[str], store: Store, blocks: list[Block]
) -> list[_ListedBlock | str]:
    """On a worker. A block whose content was listed before gives only its checksum."""
    results: list[_ListedBlock | str] = []
    for block in blocks:
        checksum = source.checksum(block)
        if checksum and (checksum := hash_of([identity, checksum])) in known:
            results.append(checksum)
            continue
        pages, learned = [], ""
        for table in filter(len, source.list(block)):
            path = f"{BLOCKS}/{disk.token()}{disk.token()}.parquet"
            pages.append((path, len(table), store.put(path, [_page_bytes(table)], sync=False)))
            learned = table.schema.metadata[LEARNED_KEY].decode() or learned
            if table["decided"].null_count < len(table):
                checksum = None  # The reasons name places in the file, which the same content may not keep.
        results.append(_ListedBlock(checksum, pages, learned))
    return results


def _page_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    compression = {name: "none" if name in ("key_hash", "version") else "zstd" for name in table.column_names}
    pq.write_table(table, sink, compression=compression, use_dictionary=False, write_statistics=False)
    return sink.getvalue()
