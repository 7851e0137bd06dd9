"""Pack the copies of values that are known to fit a field into an Arrow column or a `Ragged`."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset import nested
from tensormill.dataset.column_types import NANOSECONDS
from tensormill.dataset.retype import as_type, numpy_dtype, shaped
from tensormill.dataset.rows import Ragged
from tensormill.dataset.schema import Field, arrow_type

_VALUE_BYTES = 32
_FIXED_SIZE = frozenset([type(None), bool, int, float])


def packed(values: Sequence[Any], field: Field) -> Any:
    return _array(values, field) if field.is_array else _column(values, arrow_type(field.dtype))


def size_of(values: Sequence[Any]) -> int:
    """About how many bytes copies take, and never less than their text and bytes take once packed."""
    if len(values) == 1:  # Most items have one row.
        if type(only := values[0]) in _FIXED_SIZE:
            return _VALUE_BYTES
        if type(only) is np.ndarray:
            return _VALUE_BYTES + only.nbytes
        if type(only) is str and only.isascii():
            return _VALUE_BYTES + len(only)
    classes, size = set(map(type, values)), _VALUE_BYTES * len(values)
    if classes <= _FIXED_SIZE:
        return size
    if classes == {bytes} or (classes == {str} and all(map(str.isascii, values))):
        return size + sum(map(len, values))
    for value in values:
        if isinstance(value, np.ndarray):
            size += value.nbytes
        elif isinstance(value, str | bytes):
            size += len(value.encode() if isinstance(value, str) and not value.isascii() else value)
        elif isinstance(value, list | dict):
            size += size_of(value if isinstance(value, list) else list(value.values()))
    return size


def _array(values: Sequence[NDArray[Any] | None], field: Field) -> Ragged:
    rank, dtype = len(field.shape), np.dtype(field.dtype)
    shapes = [(0,) * rank if one is None else one.shape + (0,) * (rank - one.ndim) for one in values]
    flat = _end_to_end([one.reshape(-1) for one in values if one is not None], dtype)
    return shaped(flat, np.array(shapes, np.int64), _missing(values), field)


def _column(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    types = pa.types
    if types.is_list(kind):
        present = [one for one in values if one is not None]
        numeric = types.is_integer(kind.value_type) or types.is_floating(kind.value_type)
        if numeric and all(isinstance(one, np.ndarray) for one in present):
            inner = pa.array(_end_to_end(present, numpy_dtype(kind.value_type)))
        else:
            inner = _column(list(chain.from_iterable(present)), kind.value_type)
        return nested.lists_of(inner, [0 if one is None else len(one) for one in values], _missing(values))
    if types.is_struct(kind):
        children = {
            field.name: _column([None if one is None else one.get(field.name) for one in values], field.type)
            for field in kind
        }
        return nested.structs_of(children, len(values), _missing(values))
    if types.is_timestamp(kind):
        unit = NANOSECONDS[kind.unit]
        return pa.array([None if one is None else one // unit for one in values], pa.int64()).view(kind)
    if types.is_integer(kind) or types.is_floating(kind):
        if (missing := _missing(values)) is not None:
            values = np.where(missing, 0, np.fromiter(values, object, len(values))).tolist()
        return pa.array(np.array(values, numpy_dtype(kind)), mask=missing)
    column = pa.array(values, kind)
    return as_type(column.combine_chunks(), kind) if isinstance(column, pa.ChunkedArray) else column


def _end_to_end(vectors: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    filled = [one for one in vectors if one.size]
    if len(filled) == 1:
        return filled[0].astype(dtype, copy=False)
    return np.concatenate([np.empty(0, dtype), *filled], dtype=dtype, casting="unsafe")


def _missing(values: Sequence[Any]) -> NDArray[np.bool_] | None:
    if type(None) not in set(map(type, values)):
        return None
    return np.asarray(np.fromiter(map(id, values), np.uint64, len(values)) == id(None))
