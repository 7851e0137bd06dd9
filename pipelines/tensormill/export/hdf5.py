"""HDF5 with gzip and shuffle: the workers compress the chunks, and one writer copies them into the file."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from tensormill.export.arrays import LazyArray, Piece, in_tasks
from tensormill.export.contract import Work
from tensormill.store import disk

_CHUNK_BYTES = 128 << 10
_TASK_BYTES = 32 << 20


def write_hdf5(
    path: Path, arrays: Sequence[LazyArray], work: Work, attributes: Mapping[str, Any] | None = None
) -> None:
    """Write each array as a dataset of one HDF5 file, a piece at a time."""
    import h5py

    numeric = [array for array in arrays if array.dtype.kind != "U" and all(array.shape)]
    pieces = [
        (index, start, stop)
        for index, array in enumerate(numeric)
        for start, stop in array.ranges(_TASK_BYTES, _chunk_rows(array))
    ]
    # Locking fails on NFS and Lustre, and nobody else knows this file yet.
    with open(path, "w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(attributes or {})
        for array in arrays:
            if array.dtype.kind == "U":
                _write_text(file.create_dataset(_key(array), array.shape, h5py.string_dtype()), array)
            elif all(array.shape):
                chunks = (_chunk_rows(array), *array.shape[1:])
                file.create_dataset(
                    _key(array), array.shape, array.dtype, chunks=chunks, compression="gzip", shuffle=True
                )
            else:
                file.create_dataset(_key(array), array.shape, array.dtype)
        tasks, sent = in_tasks(numeric, pieces, _TASK_BYTES), 0
        compressed = chain.from_iterable(work.map("export hdf5", partial(_compress_all, numeric, work.scratch), tasks))
        for (index, start, _), (spill, sizes) in zip(pieces, compressed, strict=True):
            array = numeric[index]
            target, rows, corner = file[_key(array)], _chunk_rows(array), (0,) * (len(array.shape) - 1)
            with open(spill, "rb") as chunk_bytes:
                for number, size in enumerate(sizes):
                    target.id.write_direct_chunk((start + number * rows, *corner), chunk_bytes.read(size))
            disk.remove(spill)
            sent = disk.write_behind(raw, sent)


def _key(array: LazyArray) -> str:
    """A slash would make a group."""
    return "%2E" if array.name == "." else array.name.replace("/", "%2F")


def _chunk_rows(array: LazyArray) -> int:
    return max(1, min(array.chunk_rows or _CHUNK_BYTES // array.row_bytes, array.shape[0]))


def _write_text(target: Any, array: LazyArray) -> None:
    for start, stop in array.ranges(_TASK_BYTES):
        # HDF5's text ends at a NUL, so it is written as U+2400, its symbol.
        target[start:stop] = [str(text).replace("\0", "\u2400") for text in array.read(start, stop)]


def _compress_all(arrays: Sequence[LazyArray], scratch: Path, task: list[Piece]) -> list[tuple[Path, list[int]]]:
    return [_compress(arrays, scratch, piece) for piece in task]


def _compress(arrays: Sequence[LazyArray], scratch: Path, piece: Piece) -> tuple[Path, list[int]]:
    """Do what HDF5's own filters would: group each value's first bytes, second bytes and so on, then deflate."""
    index, start, stop = piece
    array, rows = arrays[index], _chunk_rows(arrays[index])
    values = np.ascontiguousarray(array.read(start, stop), array.dtype)
    width = array.dtype.itemsize
    planes = np.zeros((width, rows * array.row_bytes // width), np.uint8)
    chunks = []
    for first in range(0, stop - start, rows):
        by_value = values[first : first + rows].reshape(-1).view(np.uint8).reshape(-1, width)
        planes[:, len(by_value) :] = 0  # the last chunk is padded
        for byte in range(width):
            planes[byte, : len(by_value)] = by_value[:, byte]
        chunks.append(isal_zlib.compress(planes.data, 1))
    spill = scratch / f"{disk.token()}-{index}-{start}"
    disk.write(spill, chunks, sync=False)
    return spill, [len(chunk) for chunk in chunks]
