"""A part's arrays, as Zarr v3 with one uncompressed shard an array.

The chunks of a shard lie in order from its first byte, so the shard starts with the plain C-ordered array
and can be memory-mapped. Writing the little metadata here spares each worker the second that importing zarr
takes; the tests read it back with zarr.
"""

import base64
import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
from xxhash import xxh3_64_hexdigest

from tensormill.dataset.paged import slices_of
from tensormill.dataset.rows import Ragged, missing_rows
from tensormill.dataset.schema import Field
from tensormill.store.contract import Store, Stored, size_in

_CHUNK_BYTES = 1 << 20
_LONGEST_NAME = 255  # bytes of one path component, on most file systems
_BYTES_CODEC = {"name": "bytes", "configuration": {"endian": "little"}}
GROUP_METADATA = b'{"zarr_format": 3, "node_type": "group", "attributes": {}}'


@dataclass(frozen=True)
class Extent:
    """How much of an array a part holds: the sum of its rows' lengths, and their length if they share one.

    `missing` counts the rows that have no array. `folder` is set if the array's folder is not `node_name` of its name.
    """

    total: int
    length: int | None
    missing: int = 0
    folder: str | None = None


def node_name(name: str) -> str:
    """A column's name as one harmless path component."""
    quoted = quote(name, safe=" ")
    if len(quoted) > _LONGEST_NAME:
        return distinct_node_name(name)
    return quoted.replace(".", "%2E") if quoted.strip(".") == "" or quoted == "zarr.json" else quoted


def distinct_node_name(name: str) -> str:
    """For a name that is too long, or that a file system which ignores letter case takes for another."""
    return f"{quote(name[:16], safe=' ')}-{xxh3_64_hexdigest(name.encode())}"


def shard_path(group: str, name: str, field: Field, extent: Extent) -> str:
    axes = 1 + len(field.tail) + (extent.length is not None)
    return f"{group}/{extent.folder or node_name(name)}/c" + ".0" * axes


def write_array(
    store: Store, group: str, name: str, field: Field, pieces: Sequence[Ragged], *, has_twin: bool = False
) -> tuple[Extent, dict[str, Stored]]:
    """Write [rows, length, ...] if all rows have one length, and else [sum of lengths, ...].

    `has_twin` says that the group already holds an array whose name differs only in letter case.
    """
    lengths, missing = np.concatenate([piece.lengths for piece in pieces]), missing_rows(pieces)
    absent = 0 if missing is None else int(missing.sum())
    same = not absent and not field.varies_within and bool((lengths == lengths[0]).all())
    taken = has_twin and size_in(store, f"{group}/{node_name(name)}/zarr.json") is not None
    folder = distinct_node_name(name) if taken else None
    extent = Extent(int(lengths.sum()), int(lengths[0]) if same else None, absent, folder)
    shape = (len(lengths), int(lengths[0]), *field.tail) if same else (extent.total, *field.tail)
    step_bytes = math.prod(shape[1:]) * np.dtype(field.dtype).itemsize
    wanted_chunks = max(1, math.ceil(shape[0] * step_bytes / _CHUNK_BYTES))
    chunk_steps = max(1, math.ceil(shape[0] / wanted_chunks))
    chunks = max(1, math.ceil(shape[0] / chunk_steps))

    path = shard_path(group, name, field, extent)
    metadata = f"{group}/{folder or node_name(name)}/zarr.json"
    files = {metadata: store.put(metadata, [_metadata(field, shape, chunk_steps, chunks)])}
    if step_bytes and shape[0]:
        chunk_bytes = chunk_steps * step_bytes
        padding = bytes(chunks * chunk_bytes - shape[0] * step_bytes)
        index = np.array([(chunk * chunk_bytes, chunk_bytes) for chunk in range(chunks)], "<u8")
        slices = (values for piece in pieces for values in slices_of(piece.values))
        data = (np.ascontiguousarray(values, field.dtype).reshape(-1).view(np.uint8) for values in slices)
        files[path] = store.put(
            path, itertools.chain(data, [padding, b"" if _is_long_double(field) else index.tobytes()])
        )
    return extent, files


def _is_long_double(field: Field) -> bool:
    """Zarr has no such type, so it is described as raw bytes, in one plain chunk: zarr cannot read those in a shard."""
    return np.dtype(field.dtype).char in "gG"


def _metadata(field: Field, shape: tuple[int, ...], chunk_steps: int, chunks: int) -> bytes:
    tail, dtype = [max(1, n) for n in shape[1:]], np.dtype(field.dtype)
    data_type: Any = dtype.name
    fill_value: Any = {"b": False, "c": [0, 0]}.get(dtype.kind, 0)
    if _is_long_double(field):
        data_type = {"name": "raw_bytes", "configuration": {"length_bytes": dtype.itemsize}}
        fill_value = base64.b64encode(bytes(dtype.itemsize)).decode()
    sharding = {
        "chunk_shape": [chunk_steps, *tail],
        "codecs": [{"name": "bytes", "configuration": {"endian": "big" if dtype.str[0] == ">" else "little"}}],
        "index_codecs": [_BYTES_CODEC],
        "index_location": "end",
    }
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [chunks * chunk_steps, *tail]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": fill_value,
        "codecs": [_BYTES_CODEC if _is_long_double(field) else {"name": "sharding_indexed", "configuration": sharding}],
        "attributes": {},
    }
    return json.dumps(metadata).encode()
