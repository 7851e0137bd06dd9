"""One compressed Zarr v3 group. Each task writes whole shards, since two writers of one shard lose data."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensormill.dataset.shards import distinct_node_name, node_name
from tensormill.export.arrays import LazyArray, Piece, in_tasks
from tensormill.export.contract import Work

_CHUNK_BYTES, _CHUNKS_A_SHARD = 512 << 10, 64


def write_zarr(path: Path, arrays: Sequence[LazyArray], work: Work) -> None:
    import zarr

    group: Any = zarr.create_group(path)
    pieces, nodes = [], []
    for index, array in enumerate(arrays):
        tail = tuple(max(1, n) for n in array.shape[1:])
        rows = max(1, min(array.shape[0], _CHUNK_BYTES // max(1, array.row_bytes)))
        shard_rows = rows * max(1, min(_CHUNKS_A_SHARD, math.ceil(array.shape[0] / rows)))
        dtype = str if array.dtype.kind == "U" else array.dtype
        # A file system that ignores letter case already has the folder "x" once there is "X".
        nodes.append(
            distinct_node_name(array.name) if (path / node_name(array.name)).exists() else node_name(array.name)
        )
        group.create_array(
            nodes[-1],
            shape=array.shape,
            dtype=dtype,
            chunks=(rows, *tail),
            shards=(shard_rows, *tail),
        )
        pieces += [(index, start, stop) for start, stop in array.ranges(0, shard_rows) if array.row_bytes]
    tasks = in_tasks(arrays, pieces, _CHUNK_BYTES * _CHUNKS_A_SHARD)
    for _ in work.map("export zarr", partial(_write_shards, path, arrays, nodes), tasks):
        pass


def _write_shards(path: Path, arrays: Sequence[LazyArray], nodes: Sequence[str], task: list[Piece]) -> None:
    import zarr

    for index, start, stop in task:
        array = arrays[index]
        dtype = np.dtypes.StringDType() if array.dtype.kind == "U" else array.dtype
        zarr.open_array(path / nodes[index], mode="r+")[start:stop] = np.asarray(array.read(start, stop), dtype)
