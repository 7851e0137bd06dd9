"""A part: the rows of a contiguous run of items, as one Parquet file and one Zarr group."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tensormill.dataset import shards
from tensormill.dataset.rows import Ragged, Rows, offsets_of
from tensormill.dataset.schema import ITEM_COLUMN, Schema, length_column
from tensormill.store import disk

PART_FOLDERS = ("ledgers", "rows", "arrays")


@dataclass(frozen=True)
class Part:
    """`files` maps paths below the dataset's folder to what they held when written."""

    name: str
    rows: int
    files: dict[str, disk.Stored] = field(default_factory=dict)
    arrays: dict[str, shards.Extent] = field(default_factory=dict)


def part_name(position: int, run: int) -> str:
    """Unique to an attempt. The position comes first so that a first build's files sort in row order."""
    return f"{position:010d}-{run}-{disk.token()}"


def run_of(name: str) -> int | None:
    """The run that wrote the part of this name, or None if it is no part's name."""
    words = name.split("-")
    return int(words[1]) if len(words) == 3 and words[0].isdecimal() and words[1].isdecimal() else None


def rows_path(folder: Path, name: str) -> Path:
    return folder / "rows" / f"{name}.parquet"


def arrays_path(folder: Path, name: str) -> Path:
    return folder / "arrays" / f"{name}.zarr"


def parquet_bytes(table: Any) -> Any:
    sink = pa.BufferOutputStream()
    repetitive = [f.name for f in table.schema if not (pa.types.is_floating(f.type) or f.type == pa.uint64())]
    pq.write_table(table, sink, compression="zstd", use_dictionary=repetitive)
    return sink.getvalue()


def read_parquet(source: Any, columns: Sequence[str] | None = None) -> Any:
    """Read one small file on this thread alone, which also keeps it safe after a fork."""
    if isinstance(source, Path):
        source = source.read_bytes()
    return pq.ParquetFile(pa.BufferReader(source), pre_buffer=False).read(columns, use_threads=False)


def write_part(folder: Path, name: str, schema: Schema, pieces: Sequence[Rows], keys: Any = None) -> Part:
    """Write rows, with the key of each row's item if `keys` is given. No rows need no files."""
    count = sum(rows.count for rows in pieces)
    if not count:
        return Part(name, 0)
    table = {} if keys is None else {ITEM_COLUMN: keys}
    files, extents = {}, {}
    group = arrays_path(folder, name)
    for column, kind in schema.items():
        if not kind.is_array:
            table[column] = pa.chunked_array([rows.columns[column] for rows in pieces])
            continue
        lengths = np.concatenate([rows.arrays[column].lengths for rows in pieces])
        values = [rows.arrays[column].values for rows in pieces]
        extents[column], written = shards.write_array(group, column, kind, values, lengths)
        files.update(written)
        if kind.shape[0] is None or not table:
            table[length_column(column)] = pa.array(lengths)
    if extents:
        files[group / "zarr.json"] = disk.write(group / "zarr.json", [shards.GROUP_METADATA])
    path = rows_path(folder, name)
    files[path] = disk.write(path, [parquet_bytes(pa.table(table))])
    relative = {path.relative_to(folder).as_posix(): stored for path, stored in files.items()}
    return Part(name, count, relative, extents)


def sweep(folder: Path, live: Iterable[Part]) -> None:
    """Delete every part but these, ledgers first, so that no ledger outlives its rows."""
    names = {part.name for part in live}
    for kind in PART_FOLDERS:
        for entry in disk.names_in(folder / kind):
            name = entry.partition(".")[0]
            if entry.endswith(".tmp") or (run_of(name) is not None and name not in names):
                disk.remove(folder / kind / entry)


class PartReader:
    """Reads one part. Its Parquet file is kept in memory once it has been needed."""

    def __init__(self, folder: Path, schema: Schema, part: Part) -> None:
        self.folder, self.schema, self.part = folder, schema, part
        self._offsets: dict[str, NDArray[np.int64]] = {}

    @cached_property
    def table(self) -> Any:
        return read_parquet(rows_path(self.folder, self.part.name)).combine_chunks()

    def column(self, name: str) -> Any:
        column = self.table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def offsets(self, name: str) -> NDArray[np.int64]:
        """[rows + 1]: where each row's array starts along the first axis."""
        if name not in self._offsets:
            length = self.part.arrays[name].length
            self._offsets[name] = (
                offsets_of(self.column(length_column(name)).to_numpy())
                if length is None
                else np.arange(self.part.rows + 1) * length
            )
        return self._offsets[name]

    def shard(self, name: str) -> Path:
        group = arrays_path(self.folder, self.part.name)
        return shards.shard_path(group, name, self.schema[name], self.part.arrays[name])

    def values(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """[stop - start, ...] of an array's rows laid end to end. Read, not mapped: no memory stays in use."""
        kind = self.schema[name]
        values = np.empty((stop - start, *kind.tail), kind.dtype)
        if values.size:
            with open(self.shard(name), "rb") as file:
                file.seek(start * math.prod(kind.tail) * values.itemsize)
                if file.readinto(values.reshape(-1).view(np.uint8).data) != values.nbytes:
                    raise OSError(f"{file.name} is cut short. Run tensormill verify --repair, then build.")
        return values

    def read(self, start: int, stop: int, names: Iterable[str] | None = None) -> Rows:
        columns, arrays = {}, {}
        for name in self.schema if names is None else names:
            if name in self.part.arrays:
                offsets = self.offsets(name)[start : stop + 1]
                arrays[name] = Ragged(self.values(name, int(offsets[0]), int(offsets[-1])), np.diff(offsets))
            else:
                columns[name] = self.column(name)[start:stop]
        return Rows(stop - start, columns, arrays)
