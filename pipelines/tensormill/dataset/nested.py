"""Arrow's nested columns: making them from arrays, taking them apart, and reading them as Python values."""

import json
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset.rows import Ragged, offsets_of, row_shapes


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def list_lengths(column: pa.Array) -> NDArray[np.int64]:
    """[rows]: the length of each list, and 0 for a null."""
    return np.asarray(column.value_lengths().fill_null(0).to_numpy(), np.int64)


def null_mask(column: pa.Array) -> NDArray[np.bool_] | None:
    """[rows]: which values are null, or None if none is."""
    return column.is_null().to_numpy(zero_copy_only=False) if column.null_count else None


def lists_of(values: pa.Array, lengths: Any, missing: NDArray[np.bool_] | None, *, large: bool = False) -> pa.Array:
    """Cut values into lists of these lengths."""
    kind, width = (pa.LargeListArray, pa.int64()) if large else (pa.ListArray, pa.int32())
    mask = None if missing is None else pa.array(missing)
    return kind.from_arrays(pa.array(offsets_of(lengths), width), values, mask=mask)


def structs_of(children: Mapping[str, pa.Array], count: int, missing: NDArray[np.bool_] | None) -> pa.Array:
    """A column of dicts from a column for each key. There may be no keys."""
    kind = pa.struct([(name, child.type) for name, child in children.items()])
    if not children:
        return pa.array([{}] * count, kind, mask=missing)
    mask = None if missing is None else pa.array(missing)
    return pa.StructArray.from_arrays(list(children.values()), fields=list(kind), mask=mask)


def children_of(column: pa.Array) -> dict[str, pa.Array]:
    """A column for each key of a column of dicts. It is null wherever the dict is."""
    return dict(zip((field.name for field in column.type), column.flatten(), strict=True))


def as_lists(array: Ragged, *, large: bool = False) -> pa.Array:
    """An array's rows with a level of lists for each axis. A complex number becomes a list of its two parts."""
    values = np.ascontiguousarray(array.values, array.values.dtype.newbyteorder("=")).reshape(-1)
    shapes = row_shapes(array)
    if values.dtype.kind == "c":
        values, shapes = values.view(values.real.dtype), np.column_stack([shapes, np.full(len(shapes), 2)])
    nested = pa.array(values)
    for axis in range(shapes.shape[1] - 1, 0, -1):
        nested = lists_of(nested, np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)), None, large=large)
    return lists_of(nested, shapes[:, 0], array.missing, large=large)


def as_numpy(column: pa.Array, rank: int) -> tuple[pa.Array, NDArray[np.int64]]:
    """The inverse of `as_lists`: the innermost values, and the [rows, rank] shapes. Uneven lists raise ValueError."""
    shapes = np.zeros((len(column), rank), np.int64)
    for axis in range(rank):
        if not is_list(column.type) and column.null_count == len(column) and not (axis and len(column)):
            return column[:0], shapes
        if not is_list(column.type) or (axis and column.null_count):
            raise ValueError("these lists do not form an array")
        lengths, owners = list_lengths(column), np.repeat(np.arange(len(shapes)), shapes[:, :axis].prod(axis=1))
        shapes[owners, axis] = lengths
        if (shapes[owners, axis] != lengths).any():
            raise ValueError("these lists differ in length")
        column = column.flatten()
    return column, shapes


def python_values(column: pa.Array) -> list[Any]:
    """Like `to_pylist`, but a time that is finer than a datetime can hold becomes a numpy.datetime64."""
    kind = column.type
    if "timestamp[ns" not in str(kind):
        return list(column.to_pylist())
    values: list[Any]
    if is_list(kind):
        flat = python_values(column.flatten())
        values = [flat[start:stop] for start, stop in pairwise(offsets_of(list_lengths(column)).tolist())]
    elif pa.types.is_struct(kind):
        children = {name: python_values(child) for name, child in children_of(column).items()}
        values = [dict(zip(children, row, strict=True)) for row in zip(*children.values(), strict=True)]
    elif pa.types.is_timestamp(kind):
        times = column.cast(pa.timestamp("us", kind.tz), safe=False).to_pylist()
        counts = column.view(pa.int64()).fill_null(0).to_pylist()
        values = [np.datetime64(ns, "ns") if ns % 1000 else time for time, ns in zip(times, counts, strict=True)]
    else:
        return list(column.to_pylist())
    return [value if valid else None for value, valid in zip(values, column.is_valid().to_pylist(), strict=True)]


def as_json(column: pa.Array) -> pa.Array:
    """Lists or dicts as JSON text, in which bytes and dates are text too."""
    texts = [None if value is None else json.dumps(value, default=str) for value in python_values(column)]
    return pa.array(texts, pa.large_string())


def for_parquet(column: pa.Array) -> pa.Array:
    """Parquet has no struct without fields, so such a struct gets one field, "__empty__", which is always null."""
    if not pa.types.is_nested(column.type) or "struct<>" not in str(column.type):
        return column
    if is_list(column.type):
        return lists_of(for_parquet(column.flatten()), list_lengths(column), null_mask(column))
    children = {name: for_parquet(child) for name, child in children_of(column).items()}
    return structs_of(children or {"__empty__": pa.nulls(len(column), pa.bool_())}, len(column), null_mask(column))


def value_offsets(array: Ragged) -> NDArray[np.int64]:
    """[rows + 1]: where each row starts among the array's single values."""
    return array.offsets * math.prod(array.values.shape[1:])
