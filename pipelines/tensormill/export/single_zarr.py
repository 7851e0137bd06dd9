"""One compressed Zarr v3 group. Each task writes whole shards, since two writers of one shard lose data."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensormill.dataset.shards import node_name
from tensormill.export.arrays import LazyArray
from tensormill.export.contract import Work

_CHUNK_BYTES, _CHUNKS_A_SHARD = 512 << 10, 64


def write_zarr(path: Path, arrays: Sequence[LazyArray], work: Work) -> None:
    import zarr

    group: Any = zarr.create_group(path)
    tasks = []
    for index, array in enumerate(arrays):
        tail = tuple(max(1, n) for n in array.shape[1:])
        rows = max(1, min(array.shape[0], _CHUNK_BYTES // max(1, array.row_bytes)))
        shard_rows = rows * max(1, min(_CHUNKS_A_SHARD, math.ceil(array.shape[0] / rows)))
        dtype = str if array.dtype.kind == "U" else array.dtype
        group.create_array(
            node_name(array.name),
            shape=array.shape,
            dtype=dtype,
            chunks=(rows, *tail),
            shards=(shard_rows, *tail),
        )
        tasks += [(index, start, stop) for start, stop in array.ranges(0, shard_rows) if array.row_bytes]
    for _ in work.map("export zarr", partial(_write_shard, path, arrays), tasks):
        pass


def _write_shard(path: Path, arrays: Sequence[LazyArray], task: tuple[int, int, int]) -> None:
    import zarr

    index, start, stop = task
    array = arrays[index]
    values = np.asarray(array.read(start, stop), np.dtypes.StringDType() if array.dtype.kind == "U" else array.dtype)
    zarr.open_array(path / node_name(array.name), mode="r+")[start:stop] = values
