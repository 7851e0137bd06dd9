"""Parquet tables. Row groups have a set size, so the file does not show how rows fell into parts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensormill.dataset.rows import Ragged
from tensormill.dataset.stored import StoredDataset

_GROUP_BYTES, _GROUP_ROWS = 64 << 20, 65_536


def write_parquet(path: Path, stored: StoredDataset) -> None:
    """One table of every field, with arrays as nested lists."""
    step = _group_rows(stored)
    with pq.ParquetWriter(path, table_of(stored, 0, 0).schema, compression="zstd") as writer:
        for start in range(0, len(stored), step):
            writer.write_table(table_of(stored, start, start + step))


def table_of(stored: StoredDataset, start: int, stop: int, names: Sequence[str] | None = None) -> Any:
    names = list(stored.schema if names is None else names)
    rows = stored.read(start, stop, names)
    return pa.table({n: _nested(rows.arrays[n]) if n in rows.arrays else rows.columns[n] for n in names})


def _nested(array: Ragged) -> Any:
    values = array.values
    if values.dtype.kind == "c":  # Parquet has no complex numbers: a last axis holds the two parts
        values = np.stack([values.real, values.imag], axis=-1)
    nested = pa.array(values.reshape(-1))
    for axis in range(values.ndim - 1, 0, -1):
        offsets = np.arange(math.prod(values.shape[:axis]) + 1) * values.shape[axis]
        nested = pa.LargeListArray.from_arrays(offsets, nested)
    return pa.LargeListArray.from_arrays(array.offsets, nested)


def _group_rows(stored: StoredDataset) -> int:
    sample = stored.read(0, 16, [name for name, field in stored.schema.items() if not field.is_array])
    column_bytes = sum(len(str(value)) for column in sample.columns.values() for value in column.to_pylist())
    array_bytes = sum(
        stored.sequence(name).total(name) * math.prod(field.tail) * np.dtype(field.dtype).itemsize
        for name, field in stored.schema.items()
        if field.is_array
    )
    row_bytes = column_bytes / max(1, sample.count) + array_bytes / max(1, len(stored))
    return max(1, min(_GROUP_ROWS, int(_GROUP_BYTES / max(1.0, row_bytes))))
