"""Parquet tables. Row groups end where the rows' sizes say, so the file does not show how rows fell into parts."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tensormill.dataset.nested import as_lists, children_of, for_parquet, is_list, list_lengths
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.stored import StoredDataset

_GROUP_BYTES, _GROUP_ROWS = 64 << 20, 65_536


def write_parquet(path: Path, stored: StoredDataset) -> None:
    """One table of every field, with arrays as nested lists."""
    bounds = [0, *_group_ends(stored)]
    with pq.ParquetWriter(path, table_of(stored, 0, 0).schema, compression="zstd") as writer:
        for start, stop in pairwise(bounds):
            writer.write_table(table_of(stored, start, stop))


def table_of(stored: StoredDataset, start: int, stop: int, names: Sequence[str] | None = None) -> Any:
    """The rows [start, stop) as an Arrow table, in which arrays are nested lists."""
    names = list(stored.schema if names is None else names)
    rows = stored.read(start, stop, names)
    return pa.table(
        {n: as_lists(rows.arrays[n], large=True) if n in rows.arrays else for_parquet(rows.columns[n]) for n in names}
    )


def _group_ends(stored: StoredDataset) -> Iterator[int]:
    """A group takes as many rows as fit in its limits, and at least one."""
    first, waiting = 0, np.empty(0, np.int64)
    for start, stop in stored.ranges():
        waiting = np.append(waiting, _row_bytes(stored, start, stop))
        while (count := _rows_of_group(waiting)) < len(waiting):
            first, waiting = first + count, waiting[count:]
            yield first
    if len(waiting):
        yield first + len(waiting)


def _rows_of_group(sizes: NDArray[np.int64]) -> int:
    return max(1, int(sizes[:_GROUP_ROWS].cumsum().searchsorted(_GROUP_BYTES, "right")))


def _row_bytes(stored: StoredDataset, start: int, stop: int) -> NDArray[np.int64]:
    """[rows]: about how much memory each takes. Only the lengths of arrays are read."""
    sizes = np.zeros(stop - start, np.int64)
    columns = [name for name, field in stored.schema.items() if not field.is_array]
    for column in stored.read(start, stop, columns).columns.values():
        sizes += value_bytes(column)
    for name, field in stored.schema.items():
        if field.is_array:
            step = math.prod(field.tail) * np.dtype(field.dtype).itemsize
            sizes += stored.sequence(name).lengths(name, start, stop) * step
    return sizes


def value_bytes(column: pa.Array) -> NDArray[np.int64]:
    """[rows]: about how much memory each value takes."""
    sizes = np.full(len(column), 8, np.int64)
    if is_list(column.type):
        sizes += np.diff(offsets_of(value_bytes(column.flatten()))[offsets_of(list_lengths(column))])
    elif pa.types.is_struct(column.type):
        sizes += sum(map(value_bytes, children_of(column).values()))
    elif column.type in (pa.string(), pa.binary()):
        sizes += pc.binary_length(column).fill_null(0).to_numpy()
    return sizes
