"""Take in one field of `Columns`: a numpy or Arrow array, a `Ragged`, or a list."""

import datetime
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill.core.worker.conform import conform_whole, converter
from tensormill.core.worker.packing import packed
from tensormill.core.worker.value_types import Unstorable, described, typed_values
from tensormill.dataset import nested
from tensormill.dataset.column_types import ItemTypes, Offsets, combined, of_array, of_column
from tensormill.dataset.paged import is_paged
from tensormill.dataset.retype import as_field
from tensormill.dataset.rows import Ragged
from tensormill.dataset.schema import Field, arrow_type, column_field
from tensormill.dataset.signatures import Type, join

_PLAIN = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    datetime.date: pa.date32(),
}


def declared_column(name: str, field: Field, given: Any) -> Any:
    """The values as a declared field stores them."""
    values = _copied(given, as_text=field.dtype.endswith(("string", "string>")))
    if isinstance(values, list) and not field.is_array and (layers := _layers(values)) and len(layers) == 1:
        values = layers[0]
    if isinstance(values, list):
        return packed(list(map(converter(name, field), values)), field)
    return conform_whole(name, field, values)


def inferred_column(given: Any, offsets: Offsets) -> tuple[ItemTypes, Callable[[Field], Any]]:
    """Each item's type, and a function that gives the values as a field that holds those types stores them."""
    values = _copied(given, as_text=True)
    if isinstance(values, Ragged):
        return of_array(values, offsets), partial(as_field, values)
    if not isinstance(values, list):
        return of_column(values, offsets), partial(as_field, values)
    if layers := _layers(values):
        parts = [of_column(layer, offsets) for layer in layers]
        types = combined(parts, len(offsets) - 1, lambda found: reduce(join, found))
        return types, partial(as_field, layers[0]) if len(layers) == 1 else partial(packed, values)
    numbers: dict[Type, int] = {}
    which: list[int] = []
    copies: list[Any] = []
    for start, stop in pairwise(offsets.tolist()):
        kind, own = typed_values(values[start:stop])
        which.append(numbers.setdefault(kind, len(numbers)))
        copies += own
    return ItemTypes(list(numbers), np.array(which, np.int64)), partial(packed, copies)


def _copied(given: Any, *, as_text: bool) -> Any:
    """An Arrow array or a `Ragged` if the values are in bulk, and else a list. Their owner may use numpy's again."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        column = given.combine_chunks() if isinstance(given, pa.ChunkedArray) else given
        return storable(column) if as_text else column
    if isinstance(given, Ragged):
        values, lengths = np.asarray(given.values), np.array(given.lengths, np.int64)
        if values.dtype.kind not in "biufc" or np.ma.is_masked(given.values):
            raise Unstorable(f"{described(values)}; an array holds plain booleans or numbers")
        if not values.ndim or len(values) != lengths.sum() or (lengths < 0).any():
            raise Unstorable(f"{described(values)}, but its lengths add up to {lengths.sum()}")
        if given.shapes is not None or given.missing is not None:
            return list(given)
        copy = None if is_paged(values) else True
        return Ragged(np.array(values, values.dtype.newbyteorder("="), order="C", copy=copy), lengths)
    if hasattr(given, "to_numpy"):  # numpy would make floats of a pandas Series of integers with nulls.
        return _copied(pa.array(given), as_text=as_text)
    if not hasattr(given, "__array__"):
        return list(given)
    array = np.asanyarray(given)
    kind = array.dtype.kind
    if array.ndim == 1 and (kind in "biu" or array.dtype.name in ("float16", "float32", "float64", "datetime64[ns]")):
        mask = np.ma.getmaskarray(array) if np.ma.is_masked(array) else None
        return pa.array(np.array(array, array.dtype.newbyteorder("=")), mask=mask)
    if array.ndim > 1 and kind in "biufc":
        rows, length, *tail = array.shape
        return _copied(Ragged(array.reshape(rows * length, *tail), np.full(rows, length)), as_text=as_text)
    if array.ndim == 1 and array.dtype.name in ("datetime64[s]", "datetime64[ms]", "datetime64[us]"):
        return pa.array(array.copy()).cast(pa.timestamp("us"))
    return array.tolist() if kind in "OUST" or array.dtype.name == "datetime64[D]" else list(array)


def storable(column: pa.Array) -> pa.Array:
    """Dictionaries are decoded, and types that no field has, such as decimals and durations, become text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return storable(column.dictionary_decode())
    if pa.types.is_map(kind):
        return storable(column.cast(pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))))
    if nested.is_list(kind):
        return nested.lists_of(storable(column.flatten()), nested.list_lengths(column), nested.null_mask(column))
    if pa.types.is_struct(kind):
        children = {name: storable(child) for name, child in nested.children_of(column).items()}
        return nested.structs_of(children, len(column), nested.null_mask(column))
    return column.cast(arrow_type(column_field(kind).dtype))


def _layers(values: Sequence[Any]) -> list[pa.Array] | None:
    """For a list of plain scalars, a column for each class among them, which is null where another class is."""
    classes = set(map(type, values)) - {type(None)}
    if not classes <= _PLAIN.keys():
        return None
    try:
        if len(classes) <= 1:
            layers = [pa.array(values, _PLAIN[classes.pop()] if classes else pa.null())]
        else:
            objects = np.fromiter(values, object, len(values))
            ids = np.fromiter(map(id, map(type, values)), np.uint64, len(values))
            layers = [pa.array(np.where(ids == id(one), objects, np.array(None)), _PLAIN[one]) for one in classes]
    except (OverflowError, UnicodeError, pa.ArrowException):
        return None  # Looking at the values one by one finds the bad one.
    return [layer.combine_chunks() if isinstance(layer, pa.ChunkedArray) else layer for layer in layers]
