"""The types of many items' values, found a column at a time with no Python work for each row."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset import nested
from tensormill.dataset.rows import Ragged, Rows, offsets_of
from tensormill.dataset.schema import Field, Schema, arrow_type, column_field
from tensormill.dataset.signatures import (
    BIG,
    FAR,
    HUGE,
    UNEVEN,
    VARIES,
    ListOf,
    Record,
    Type,
    array_of,
    text_of,
)

Offsets = NDArray[np.int64]

LARGEST_EXACT, LARGEST_INT64 = 2**53, 2**63 - 1
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class ItemTypes(NamedTuple):
    """Item i has the type `types[which[i]]`."""

    types: Sequence[Type]
    which: NDArray[np.int64]


def combined(parts: Sequence[ItemTypes], items: int, make: Callable[[list[Type]], Type]) -> ItemTypes:
    """Call `make` once for each combination of types that occurs, in the order of the items that first have them."""
    which, firsts = np.zeros(items, np.int64), np.arange(min(1, items))
    for part in parts:
        if items and part.which.min() != part.which.max():
            _, firsts, which = np.unique(which * len(part.types) + part.which, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    types = [make([part.types[part.which[item]] for part in parts]) for item in firsts[order].tolist()]
    return ItemTypes(types, np.argsort(order)[which])


def of_column(column: pa.Array, offsets: Offsets) -> ItemTypes:
    """The types of an Arrow column, in which item i has the rows from `offsets[i]` to `offsets[i + 1]`."""
    kind, missing = column.type, nested.null_mask(column)
    present = np.diff(offsets) > 0 if missing is None else _any(~missing, offsets)
    if nested.is_list(kind):
        inner = of_column(column.flatten(), offsets_of(nested.list_lengths(column))[offsets])
        found = ItemTypes([ListOf(one, UNEVEN) for one in inner.types], inner.which)
    elif pa.types.is_struct(kind):
        children = nested.children_of(column)
        parts = [of_column(child, offsets) for child in children.values()]
        found = combined(parts, len(present), lambda types: Record(tuple(zip(children, types, strict=True))))
    elif pa.types.is_timestamp(kind):
        limit = LARGEST_INT64 // NANOSECONDS[kind.unit]
        counts = column.view(pa.int64()).fill_null(0).to_numpy()
        name = column_field(kind).dtype
        far = _any((counts > limit) | (counts < -limit), offsets)
        found = ItemTypes([frozenset([name]), frozenset([name, FAR])], far.astype(np.int64))
    elif pa.types.is_integer(kind):
        found = _of_numbers((column if missing is None else column.fill_null(0)).to_numpy(), offsets)
    else:
        found = ItemTypes([frozenset([column_field(kind).dtype])], np.zeros(len(present), np.int64))
    return ItemTypes([None, *found.types], (found.which + 1) * present)


def of_array(array: Ragged, offsets: Offsets) -> ItemTypes:
    """The types of arrays that differ only in their first axis."""
    values, bounds = array.values, nested.value_offsets(array)[offsets]
    numbers = _of_numbers(values.reshape(-1), bounds)
    types: list[Type] = [array_of(one, values.shape[1:]) for one in (None, *numbers.types)]
    # `np.array([])` is float64 only for want of any value, so it shows no type.
    typed = np.diff(bounds) > 0 if values.ndim == 1 and values.dtype == np.float64 else True
    return ItemTypes(types, (numbers.which + 1) * typed)


def number_type(values: NDArray[Any]) -> frozenset[str]:
    """The type of the single values of one numpy array."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return dtype_type(values.dtype)
    return integer_type(values.dtype, int(values.min()), int(values.max()))


@cache
def dtype_type(dtype: np.dtype[Any]) -> frozenset[str]:
    """Cached, since numpy takes microseconds to name a dtype."""
    return frozenset([dtype.name])


def integer_type(dtype: np.dtype[Any], low: int, high: int) -> frozenset[str]:
    marks = [BIG] * (max(-low, high) > LARGEST_EXACT) + [HUGE] * (high > LARGEST_INT64)
    return dtype_type(dtype).union(marks)


def signature_of(schema: Schema, rows: Rows | None = None) -> str:
    """The signature of rows that were stored without one, as in format 1. Folding it gives the same schema again.

    The schema alone cannot say whether its integers could become floats, so they are taken to be too large for that.
    For the fields that `rows` holds, the values decide. A text column that is all None, and a float64 vector that is
    always empty, then have no type yet.
    """
    held = {**rows.columns, **rows.arrays} if rows else {}
    return text_of(Record(tuple((name, _of_stored(field, held.get(name))) for name, field in schema.items())))


def _of_stored(field: Field, values: Any) -> Type:
    if not field.is_array:
        if values is not None and field.dtype == "string" and values.null_count == len(values):
            return None
        return _of_stored_column(arrow_type(field.dtype), values)
    tail = [VARIES if size is None else size for size in field.shape[1:]]
    if values is None:
        return array_of(_widest(np.dtype(field.dtype).name), tail)
    untyped = field == Field("float64", (None,)) and not values.values.size
    return array_of(None if untyped else number_type(values.values), tail)


def _of_stored_column(kind: pa.DataType, column: pa.Array | None) -> Type:
    if nested.is_list(kind):
        return ListOf(_of_stored_column(kind.value_type, None if column is None else column.flatten()), UNEVEN)
    if pa.types.is_struct(kind):
        children = {} if column is None else nested.children_of(column)
        return Record(tuple((one.name, _of_stored_column(one.type, children.get(one.name))) for one in kind))
    name = column_field(kind).dtype
    if column is None:
        return _widest(name)
    found = of_column(column, np.array([0, len(column)]))
    return found.types[found.which[0]] or frozenset([name])


def _widest(name: str) -> frozenset[str]:
    far = name.startswith("timestamp") and "[ns" not in name
    return frozenset([name, *{"int64": [BIG], "uint64": [BIG, HUGE]}.get(name, [FAR] * far)])


def _of_numbers(values: NDArray[Any], offsets: Offsets) -> ItemTypes:
    (name,), which = dtype_type(values.dtype), np.zeros(len(offsets) - 1, np.int64)
    if BIG in number_type(values):
        which += _any((values > LARGEST_EXACT) | (values < -LARGEST_EXACT), offsets)
        which += _any(values > LARGEST_INT64, offsets)
    return ItemTypes([frozenset([name]), frozenset([name, BIG]), frozenset([name, BIG, HUGE])], which)


def _any(flags: NDArray[np.bool_], offsets: Offsets) -> NDArray[np.bool_]:
    """[items]: whether any of an item's flags is set."""
    return np.diff(np.flatnonzero(flags).searchsorted(offsets)) > 0
