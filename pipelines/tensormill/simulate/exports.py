"""A sweep's datasets as Parquet tables, or as matrices in one npz or HDF5 file."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tensormill import Export
from tensormill.simulate.parameters import DRAW_COLUMN, SAMPLE_COLUMN
from tensormill.simulate.points import Floats
from tensormill.toolkit import LazyArray, StoredDataset, Work, arrays_of, table_of, write_hdf5, write_npz

_GROUP_VALUES, _GROUP_ROWS = 1 << 22, 65_536


def exports_of(datasets: Sequence[str]) -> dict[str, Export]:
    """The tables are named, never globbed: --overwrite must not take a user's own Parquet files with it."""
    return {
        "parquet": Export(_write_tables, tuple(f"{name}.parquet" for name in datasets)),
        "npz": Export(lambda stored, folder, work: write_npz(folder / "data.npz", _arrays(stored)), ("data.npz",)),
        "hdf5": Export(
            lambda stored, folder, work: write_hdf5(folder / "data.h5", _arrays(stored), work), ("data.h5",)
        ),
    }


def _write_tables(stored: StoredDataset, folder: Path, work: Work) -> None:
    """All in one pass. Simulated floats hardly compress, so no time is spent on trying."""
    names = {dataset: [SAMPLE_COLUMN, *columns] for dataset, columns in stored.info["datasets"].items()}
    arrays = arrays_of(stored, [name for name, field in stored.schema.items() if field.is_array])
    width = len(stored.schema) + sum(math.prod(array.shape) for array in arrays) // max(1, len(stored))
    step, empty = max(1, min(_GROUP_ROWS, _GROUP_VALUES // width)), table_of(stored, 0, 0)
    with contextlib.ExitStack() as stack:
        writers = {}
        for dataset, columns in names.items():
            schema = empty.select(columns).schema
            writer = pq.ParquetWriter(folder / f"{dataset}.parquet", schema, compression="none", use_dictionary=False)
            writers[dataset] = stack.enter_context(writer)
        for start in range(0, len(stored), step):
            table = table_of(stored, start, min(start + step, len(stored)))
            for dataset, writer in writers.items():
                writer.write_table(table.select(names[dataset]))


def _arrays(stored: StoredDataset) -> list[LazyArray]:
    """The samples' numbers, then each dataset as [samples, columns] beside its columns' names, and its arrays."""
    arrays = arrays_of(stored, [name for name in (SAMPLE_COLUMN, DRAW_COLUMN) if name in stored.schema])
    for dataset, names in stored.info["datasets"].items():
        own = arrays_of(stored, [name for name in names if stored.schema[name].is_array])
        arrays += [replace(array, name=f"{dataset}:{array.name}") for array in own]
        if not (columns := [name for name in names if not stored.schema[name].is_array]):
            continue
        labels, shape = np.array(columns), (len(stored), len(columns))
        arrays.append(LazyArray(dataset, np.dtype(np.float64), shape, partial(_matrix, stored, columns)))
        arrays.append(LazyArray(f"{dataset}_columns", labels.dtype, labels.shape, partial(_labels, columns)))
    return arrays


def _matrix(stored: StoredDataset, names: Sequence[str], start: int, stop: int) -> Floats:
    columns = stored.read(start, stop, names).columns
    return np.stack([columns[name].to_numpy() for name in names], axis=1)


def _labels(names: Sequence[str], start: int, stop: int) -> NDArray[np.str_]:
    return np.array(names[start:stop])
