"""A part: the rows of a contiguous run of items, as one Parquet file and one Zarr group."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensormill.dataset import nested, shards
from tensormill.dataset.rows import Rows, missing_rows, row_shapes
from tensormill.dataset.schema import ITEM_COLUMN, Schema, length_column, shape_column
from tensormill.errors import Unfinished
from tensormill.store import disk
from tensormill.store.contract import Store, Stored
from tensormill.store.fence import confirm_lock, unfenced

PART_FOLDERS = ("ledgers", "rows", "arrays")
_SAMPLE_ROWS = 4096

OLD = "old"
"""The folder to which the rows and arrays of a part move when only older versions use it."""


@dataclass(frozen=True)
class Part:
    """`files` maps paths below the dataset's folder to what they held when written."""

    name: str
    rows: int
    files: dict[str, Stored] = field(default_factory=dict)
    arrays: dict[str, shards.Extent] = field(default_factory=dict)


def part_name(position: int, run: int) -> str:
    """Unique to an attempt. The position comes first so that a first build's files sort in row order."""
    return f"{position:010d}-{run}-{disk.token()}"


def run_of(name: str) -> int | None:
    """The run that wrote the part of this name, or None if it is no part's name."""
    words = name.split("-")
    return int(words[1]) if len(words) == 3 and words[0].isdecimal() and words[1].isdecimal() else None


def rows_path(name: str) -> str:
    return f"rows/{name}.parquet"


def arrays_path(name: str) -> str:
    return f"arrays/{name}.zarr"


def parquet_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    repetitive = [name for name in table.column_names if _repeats(table[name])]
    pq.write_table(table, sink, compression="zstd", use_dictionary=repetitive)
    return sink.getvalue()


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary may make a column smaller. Building one for keys or hashes only takes time."""
    if pa.types.is_floating(column.type) or column.type == pa.uint64():
        return False
    is_plain = column.type in (pa.string(), pa.int64()) and len(column) > _SAMPLE_ROWS
    return not is_plain or len(column[:_SAMPLE_ROWS].unique()) < _SAMPLE_ROWS


def read_parquet(source: bytes | pa.Buffer, columns: Sequence[str] | None = None) -> pa.Table:
    """Read one small file on this thread alone, which also keeps it safe after a fork."""
    return pq.ParquetFile(pa.BufferReader(source), pre_buffer=False).read(columns, use_threads=False)


def write_part(store: Store, name: str, schema: Schema, pieces: Sequence[Rows], keys: pa.Array | None = None) -> Part:
    """Write rows, with the key of each row's item if `keys` is given. No rows need no files.

    The lock is confirmed before and after. If it is still held then, any later build will see these files when it
    tidies up. If not, that build may have finished already, so the files are taken back. No build can be using them,
    since the part has no ledger yet.
    """
    confirm_lock(store)
    try:
        try:
            with unfenced(store).putting_together() as together:
                return _write_files(together, name, schema, pieces, keys)
        finally:
            confirm_lock(store)
    except Unfinished:
        for path in (rows_path(name), arrays_path(name)):
            unfenced(store).delete(path)
        raise


def _write_files(store: Store, name: str, schema: Schema, pieces: Sequence[Rows], keys: pa.Array | None) -> Part:
    count = sum(rows.count for rows in pieces)
    if not count:
        return Part(name, 0)
    table = {} if keys is None else {ITEM_COLUMN: keys}
    files: dict[str, Stored] = {}
    extents: dict[str, shards.Extent] = {}
    group = arrays_path(name)
    for column, kind in schema.items():
        if not kind.is_array:
            table[column] = pa.chunked_array([nested.for_parquet(rows.columns[column]) for rows in pieces])
            continue
        arrays = [rows.arrays[column] for rows in pieces]
        has_twin = column.lower() in map(str.lower, extents)
        extents[column], written = shards.write_array(store, group, column, kind, arrays, has_twin=has_twin)
        files.update(written)
        missing = missing_rows(arrays)
        if None in kind.shape or missing is not None or not table:
            table[length_column(column)] = pa.array(np.concatenate([one.lengths for one in arrays]), mask=missing)
        if kind.varies_within:
            sizes = pa.array(np.concatenate([row_shapes(one) for one in arrays]).reshape(-1))
            table[shape_column(column)] = nested.lists_of(sizes, np.full(count, len(kind.shape)), None)
    if extents:
        files[f"{group}/zarr.json"] = store.put(f"{group}/zarr.json", [shards.GROUP_METADATA])
    path = rows_path(name)
    files[path] = store.put(path, [parquet_bytes(pa.table(table))])
    return Part(name, count, files, extents)
