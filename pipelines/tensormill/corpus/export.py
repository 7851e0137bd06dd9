"""Shard directories: five planes of records end to end, and an index of them."""

import contextlib
import json
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tensormill import Export
from tensormill.corpus.metadata import BRONZE, PRISTINE, REPAIRED
from tensormill.corpus.planes import PLANES
from tensormill.corpus.shards import ALPHABET_KEY, BRONZE_SHARD, DEDUP_INDEX, INDEX, MAIN_SHARD
from tensormill.toolkit import StoredDataset, Work, arrow_type, offsets_of

_TIERS = (PRISTINE, REPAIRED, BRONZE)
_OTHER = len(_TIERS)
_OTHER_SHARD, _ONE_SHARD = "shards/other_punct", "shards/all"
_COLUMNS = ("length", "tier", "clean", "source", "id", "region_id", "century_id", "dup_frac")
_GROUP_ROWS = 65_536

Layout = Mapping[str, Sequence[tuple[int, ...]]]
"""For each shard directory, its sections in order. A section has the rows of some tiers, in input order."""


def write_by_tier(stored: StoredDataset, folder: Path, work: Work) -> None:
    layout = {MAIN_SHARD: [(0,), (1,)], BRONZE_SHARD: [(2,)]}
    named = {tier for span in stored.ranges() for tier in pc.unique(_tiers(stored, *span)).to_pylist()}
    if others := sorted(named - set(_TIERS)):
        layout[_OTHER_SHARD] = [(_OTHER,)]
        logging.getLogger("tensormill").warning(
            "Records of the tiers %.200s are in %s, which the loaders' presets do not read.", others, _OTHER_SHARD
        )
    _write_shards(stored, folder, work, layout)


def write_all_in_one(stored: StoredDataset, folder: Path, work: Work) -> None:
    _write_shards(stored, folder, work, {_ONE_SHARD: [tuple(range(_OTHER + 1))]})


def _files_of(*shards: str) -> tuple[str, ...]:
    return tuple(f"{shard}/{name}" for shard in shards for name in (*(f"{p}.bin" for p in PLANES), INDEX, DEDUP_INDEX))


BY_TIER = Export(write_by_tier, _files_of(MAIN_SHARD, BRONZE_SHARD, _OTHER_SHARD))
ALL_IN_ONE = Export(write_all_in_one, _files_of(_ONE_SHARD))


def _write_shards(stored: StoredDataset, folder: Path, work: Work, layout: Layout) -> None:
    """One task writes the indexes, and one each plane, so that every file has one writer."""
    for written in work.map("write-shards", partial(_write, stored, work.scratch, layout), [INDEX, *PLANES]):
        for path in written.glob("*/*/*"):
            target = folder / path.relative_to(written)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)


def _write(stored: StoredDataset, scratch: Path, layout: Layout, what: str) -> Path:
    folder = scratch / uuid4().hex
    for shard, sections in layout.items():
        (folder / shard).mkdir(parents=True)
        if what == INDEX:
            _write_indexes(stored, folder / shard, sections)
    if what != INDEX:
        _write_plane(stored, folder, layout, what)
    return folder


def _write_plane(stored: StoredDataset, folder: Path, layout: Layout, plane: str) -> None:
    """One pass over the plane: each section has a file handle of its own, at its place in the file."""
    parts = [(_tier_codes(stored, *span), _lengths(stored, *span)) for span in stored.ranges()]
    with contextlib.ExitStack() as stack:
        files = {}
        for shard, sections in layout.items():
            (path := folder / shard / f"{plane}.bin").touch()
            offset = 0
            for section in sections:
                files[section] = stack.enter_context(open(path, "r+b"))
                files[section].seek(offset)
                offset += sum(int(lengths[np.isin(codes, section)].sum()) for codes, lengths in parts)
        start = 0
        for codes, lengths in parts:
            values = stored.sequence(plane).values(plane, start, start := start + int(lengths.sum()))
            for section, file in files.items():
                if (wanted := np.isin(codes, section)).any():
                    file.write((values if wanted.all() else values[np.repeat(wanted, lengths)]).data)


def _write_indexes(stored: StoredDataset, folder: Path, sections: Sequence[tuple[int, ...]]) -> None:
    fields = [("offset", pa.int64()), *((name, arrow_type(stored.schema[name].dtype)) for name in _COLUMNS)]
    metadata = {ALPHABET_KEY: json.dumps(stored.info["alphabet"], sort_keys=True)}
    with (
        pq.ParquetWriter(folder / INDEX, pa.schema(fields[:-1], metadata), compression="zstd") as plain,
        pq.ParquetWriter(folder / DEDUP_INDEX, pa.schema(fields, metadata), compression="zstd") as scored,
    ):
        offset = 0
        for table in _index_rows(stored, sections):
            offsets = offsets_of(table["length"].to_numpy()) + offset
            indexed, offset = table.add_column(0, "offset", pa.array(offsets[:-1])), int(offsets[-1])
            plain.write_table(indexed.drop_columns("dup_frac"))
            scored.write_table(indexed)


def _index_rows(stored: StoredDataset, sections: Sequence[tuple[int, ...]]) -> Iterator[Any]:
    """A set number of rows at a time, so that the file does not show how rows fell into parts."""
    for section in sections:
        for start in range(0, len(stored), _GROUP_ROWS):
            columns = stored.read(start, start + _GROUP_ROWS, _COLUMNS).columns
            if (wanted := np.isin(_codes_of(columns["tier"]), section)).any():
                yield pa.table({name: columns[name] for name in _COLUMNS}).filter(wanted)


def _tiers(stored: StoredDataset, start: int, stop: int) -> Any:
    return stored.read(start, stop, ["tier"]).columns["tier"]


def _tier_codes(stored: StoredDataset, start: int, stop: int) -> NDArray[np.int32]:
    return _codes_of(_tiers(stored, start, stop))


def _codes_of(tiers: Any) -> NDArray[np.int32]:
    return np.asarray(pc.index_in(tiers, pa.array(_TIERS)).fill_null(_OTHER).to_numpy())


def _lengths(stored: StoredDataset, start: int, stop: int) -> NDArray[np.int64]:
    return np.array(stored.read(start, stop, ["length"]).columns["length"].to_numpy())
