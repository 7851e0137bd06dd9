"""A part's arrays, as Zarr v3 with one uncompressed shard an array.

The chunks of a shard lie in order from its first byte, so the shard starts with the plain C-ordered array
and can be memory-mapped. Writing the little metadata here spares each worker the second that importing zarr
takes; the tests read it back with zarr.
"""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.schema import Field
from tensormill.store.contract import Store, Stored

_CHUNK_BYTES = 1 << 20
_BYTES_CODEC = {"name": "bytes", "configuration": {"endian": "little"}}
GROUP_METADATA = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'


@dataclass(frozen=True)
class Extent:
    """How much of an array a part holds: the sum of its rows' lengths, and their length if they share one."""

    total: int
    length: int | None


def node_name(name: str) -> str:
    """A column's name as one harmless path component."""
    quoted = quote(name, safe=" ")
    return quoted.replace(".", "%2E") if quoted.strip(".") == "" or quoted == "zarr.json" else quoted


def shard_path(group: str, name: str, field: Field, extent: Extent) -> str:
    axes = len(field.shape) + (extent.length is not None)
    return f"{group}/{node_name(name)}/c" + ".0" * axes


def write_array(
    store: Store, group: str, name: str, field: Field, pieces: Sequence[NDArray[Any]], lengths: NDArray[np.int64]
) -> tuple[Extent, dict[str, Stored]]:
    """Write [rows, length, ...] if all rows have one length, and else [sum of lengths, ...]."""
    same = bool((lengths == lengths[0]).all())
    extent = Extent(int(lengths.sum()), int(lengths[0]) if same else None)
    shape = (len(lengths), int(lengths[0]), *field.tail) if same else (extent.total, *field.tail)
    step_bytes = math.prod(shape[1:]) * np.dtype(field.dtype).itemsize
    wanted_chunks = max(1, math.ceil(shape[0] * step_bytes / _CHUNK_BYTES))
    chunk_steps = math.ceil(shape[0] / wanted_chunks)
    chunks = math.ceil(shape[0] / chunk_steps)

    path = shard_path(group, name, field, extent)
    metadata = f"{group}/{node_name(name)}/zarr.json"
    files = {metadata: store.put(metadata, [_metadata(field, shape, chunk_steps, chunks)])}
    if step_bytes:
        chunk_bytes = chunk_steps * step_bytes
        padding = bytes(chunks * chunk_bytes - shape[0] * step_bytes)
        index = np.array([(chunk * chunk_bytes, chunk_bytes) for chunk in range(chunks)], "<u8")
        data = (np.ascontiguousarray(piece).reshape(-1).view(np.uint8) for piece in pieces)
        files[path] = store.put(path, itertools.chain(data, [padding, index.tobytes()]))
    return extent, files


def _metadata(field: Field, shape: tuple[int, ...], chunk_steps: int, chunks: int) -> bytes:
    tail = [max(1, n) for n in shape[1:]]
    sharding = {
        "chunk_shape": [chunk_steps, *tail],
        "codecs": [_BYTES_CODEC],
        "index_codecs": [_BYTES_CODEC],
        "index_location": "end",
    }
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": field.dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [chunks * chunk_steps, *tail]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": {"b": False, "c": [0, 0]}.get(np.dtype(field.dtype).kind, 0),
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        "attributes": {},
    }
    return json.dumps(metadata).encode()
