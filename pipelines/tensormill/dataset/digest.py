"""Hashes of rows' values. They never see file bytes, so they do not depend on how rows fall into parts."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tensormill.dataset import nested
from tensormill.dataset.paged import SLICE_BYTES, is_paged, release_pages
from tensormill.dataset.rows import Ragged, Rows, offsets_of
from tensormill.dataset.schema import Schema

Hashes = NDArray[np.uint64]

_NULL = np.uint64(0x9E3779B97F4A7C15)


def mix(values: Hashes) -> Hashes:
    """SplitMix64's finaliser: every bit of the result depends on every bit of the value."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def row_hashes(rows: Rows, schema: Schema) -> Hashes:
    """[rows]: one hash over each row's fields, taken in name order."""
    hashes = np.zeros(rows.count, np.uint64)
    for name, field in sorted(schema.items()):
        salt = np.uint64(xxh3_64_intdigest(f"{name}:{field.dtype}:{field.shape[1:]}".encode()))
        values = _array_hashes(rows.arrays[name]) if field.is_array else _column_hashes(rows.columns[name])
        hashes = mix(mix(hashes ^ salt) + values)
    return hashes


def item_digests(hashes: Hashes, counts: Sequence[int] | NDArray[np.int64]) -> Hashes:
    """[items]: each item's row hashes, combined in order. An item without rows gets 0."""
    offsets = offsets_of(counts)
    place_in_item = np.arange(len(hashes)) - np.repeat(offsets[:-1], counts)
    sums = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(mix(hashes + place_in_item.astype(np.uint64) * _NULL), out=sums[1:])
    return sums[offsets[1:]] - sums[offsets[:-1]]


def _releasing(hashes: Iterator[int], values: NDArray[Any], rows: int) -> Iterator[int]:
    """The hashes of a paged array's rows, with its pages released after about each slice."""
    step = max(1, rows * SLICE_BYTES // max(1, values.nbytes))
    for _ in range(0, rows, step):
        yield from islice(hashes, step)
        release_pages(values)


def _array_hashes(array: Ragged) -> Hashes:
    values = np.ascontiguousarray(array.values)
    data = values.reshape(-1).view(np.uint8).data
    ends = (array.offsets * (values[:1].nbytes)).tolist()
    # Chained `map`s of built-in functions run no bytecode for a row.
    each = map(xxh3_64_intdigest, map(data.__getitem__, map(slice, ends, ends[1:])))
    hashes = np.fromiter(_releasing(each, values, len(array)) if is_paged(values) else each, np.uint64, len(array))
    hashes += array.lengths.astype(np.uint64)
    if array.shapes is not None:
        # The axes inside an empty one hold no values, and an empty list does not even have them.
        for sizes in (array.shapes * (array.shapes.cumprod(axis=1) > 0)).T:
            hashes = mix(hashes) + sizes.astype(np.uint64)
    if array.missing is not None:
        hashes[array.missing] = _NULL
    return hashes


def _column_hashes(column: Any) -> Hashes:
    kind = column.type
    if pa.types.is_list(kind):
        lengths = column.value_lengths().fill_null(0).to_numpy()
        hashes = item_digests(_column_hashes(column.flatten()), lengths)
    elif pa.types.is_struct(kind):
        hashes = np.zeros(len(column), np.uint64)
        for child in nested.children_of(column).values():
            hashes = mix(hashes + _NULL) + _column_hashes(child)
    elif pa.types.is_string(kind) or pa.types.is_binary(kind):
        values = column.view(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False)
        hashes = np.fromiter(map(xxh3_64_intdigest, values), np.uint64, len(column))
    else:
        bits = column.cast(pa.uint8()) if kind == pa.bool_() else column.view(f"uint{kind.bit_width}")
        hashes = mix((bits.fill_null(0) if bits.null_count else bits).to_numpy().astype(np.uint64))
    if column.null_count:
        hashes[column.is_null().to_numpy(zero_copy_only=False)] = _NULL
    return hashes
