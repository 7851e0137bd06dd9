"""Parquet tables. Row groups have a set size, so the file does not show how rows fell into parts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensormill.dataset.nested import as_lists, for_parquet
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
    return pa.table(
        {n: as_lists(rows.arrays[n], large=True) if n in rows.arrays else for_parquet(rows.columns[n]) for n in names}
    )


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
