"""Find the type of the values that a function returned, and copy them, since it may use its own again.

A copy is None, a number, text, bytes, a date, a time as an integer of nanoseconds, a numpy array, or a list or
dict of copies. `packing` turns copies into columns.
"""

import datetime
import os
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.column_types import LARGEST_EXACT, LARGEST_INT64, dtype_type, integer_type, number_type
from tensormill.dataset.signatures import BIG, FAR, UNEVEN, ListOf, Record, Type, array_of, field_of, join

_BOOL, _INT, _FLOAT, _TEXT, _BYTES, _DATE = (
    frozenset([name]) for name in ("bool", "int64", "float64", "string", "binary", "date32")
)
_BIG_INT = _INT | {BIG}
_SIMPLE: dict[type, Type] = {type(None): None, bool: _BOOL, float: _FLOAT, bytes: _BYTES, datetime.date: _DATE}
_AS_THEY_ARE = (str, int, float, list, dict)
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_DEEPEST = 30  # Parquet readers refuse a schema of more than 100 levels, and a list takes up to three.


class Unstorable(ValueError):
    """A value that no column can hold. The message continues the sentence '"name" is ...'."""


def typed_values(values: Sequence[Any], depth: int = 0) -> tuple[Type, Sequence[Any]]:
    """The joined type of one field's values, and their copies. `depth` counts the lists and dicts around them."""
    if len(values) == 1:
        kind, copy = typed(values[0], depth)
        return kind, [copy]
    classes = set(map(type, values))
    if len(classes) == 1:
        (only,) = classes
        if only in _SIMPLE:
            return _SIMPLE[only], list(values)
        if only is int:
            return join(typed(min(values))[0], typed(max(values))[0]), list(values)
        if only is str and all(map(str.isascii, values)):
            return _TEXT, list(values)
    pairs = [typed(value, depth) for value in values]
    return reduce(join, dict.fromkeys(kind for kind, _ in pairs), None), [copy for _, copy in pairs]


def typed(value: Any, depth: int = 0) -> tuple[Type, Any]:
    """One value's type and its copy. Only a field's own value can be an array; further in, arrays are lists."""
    if type(value) in _SIMPLE:
        return _SIMPLE[type(value)], value
    value = unwrapped(value)
    if isinstance(value, str):
        return _TEXT, checked_text(value)
    if isinstance(value, int):
        if not -LARGEST_INT64 - 1 <= value <= LARGEST_INT64:
            raise Unstorable("an integer beyond int64. Give a numpy.uint64, or text.")
        return _INT if abs(value) <= LARGEST_EXACT else _BIG_INT, int(value)
    if isinstance(value, np.ndarray):
        return _typed_array(value, depth)
    if isinstance(value, np.generic) and value.dtype.kind in "iu":
        return integer_type(value.dtype, number := value.item(), number), number
    if isinstance(value, np.generic) and value.dtype.kind in "bf":
        return dtype_type(value.dtype), value
    if isinstance(value, Mapping | list | tuple):
        if depth >= _DEEPEST:
            raise Unstorable(f"nested more than {_DEEPEST} deep, which cannot be stored.")
        return _typed_dict(value, depth) if isinstance(value, Mapping) else _typed_list(value, depth)
    if isinstance(value, datetime.datetime | np.datetime64):
        return _typed_time(value)
    if value is None or isinstance(value, float | datetime.date):
        return (None if value is None else _FLOAT if isinstance(value, float) else _DATE), value
    if isinstance(value, bytes | bytearray | memoryview):
        return _BYTES, bytes(value)
    raise Unstorable(
        f"{described(value)}, which cannot be stored. Give a number, text, bytes, a date, an array, a list or a dict."
    )


def unwrapped(value: Any) -> Any:
    """A path as text, a tensor or an image as a numpy array, and a numpy time as Python's where that is exact."""
    if isinstance(value, _AS_THEY_ARE) or (type(value) is np.ndarray and value.ndim and value.dtype.kind in "biufc"):
        return value
    if isinstance(value, np.datetime64):
        if np.isnat(value):
            return None
        return value if isinstance(plain := value.item(), int) else plain
    if isinstance(value, np.generic):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        if np.ma.is_masked(value):
            raise Unstorable(f"{described(value)} with masked values. Fill them, and give the mask as another field.")
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            raise Unstorable(f"not an array: {error}") from None
        if not array.ndim and array.dtype.kind != "O":
            return unwrapped(array[()])
        if array.dtype.kind in "biufc":
            return array
        return list(array) if array.ndim and array.dtype.kind in "OUSTM" else array
    if isinstance(value, datetime.datetime) and value != value:  # pandas.NaT
        return None
    return value


def checked_text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Unstorable(f"{described(text)}, which is not valid Unicode. Give it as bytes.") from None
    return text


def list_as_array(values: Sequence[Any]) -> NDArray[Any] | None:
    """Nested lists of numbers as an array that holds them exactly, or None if they are anything else."""
    first = _first_value(values)
    is_array = hasattr(first, "__array__") or hasattr(first, "__array_interface__")
    if not (is_array or isinstance(first, int | float | complex | list | tuple)):
        return None
    if isinstance(first, str | bytes) or any(issubclass(one, np.ma.MaskedArray) for one in set(map(type, values))):
        return None
    try:
        array = np.array(values)
    except (TypeError, ValueError, OverflowError):
        return None
    if array.dtype.kind not in "biufc":
        return None
    if array.dtype.kind in "fc" and array.itemsize >= 8 and (large := np.abs(array) >= LARGEST_EXACT).any():
        given = np.array(values, object)[large]  # numpy rounds large integers when it makes floats of them.
        if any(isinstance(one, int | np.integer) and abs(int(one)) > LARGEST_EXACT for one in given):
            return None
    return array


def described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    return f"the {type(value).__name__} {value!r:.60}"


def _first_value(values: Any) -> Any:
    """The first value inside nested lists, or the first empty list."""
    for _ in range(_DEEPEST):
        if isinstance(values, list | tuple) and values:
            values = values[0]
        else:
            break
    return values


def _typed_array(array: NDArray[Any], depth: int) -> tuple[Type, Any]:
    if array.dtype.kind not in "biufc":
        raise Unstorable(f"{described(array)}; an array holds plain booleans or numbers")
    # `np.array([])` is float64 only for want of any value, so it shows no type.
    kind: Type = None if array.shape == (0,) and array.dtype == np.float64 else number_type(array)
    copy = np.array(array, array.dtype.newbyteorder("="), order="C")
    if not depth:
        return array_of(kind, array.shape[1:]), copy
    for _ in array.shape:
        kind = ListOf(kind, UNEVEN)
    return kind, copy


def _typed_list(values: Sequence[Any], depth: int) -> tuple[Type, Any]:
    if not depth and (array := list_as_array(values)) is not None:
        untyped = not array.size and isinstance(_first_value(values), list | tuple)
        return array_of(None if untyped else number_type(array), array.shape[1:]), array
    kind, copies = typed_values(values, depth + 1)
    field_of(kind := ListOf(kind, UNEVEN))
    return kind, copies


def _typed_dict(values: Mapping[Any, Any], depth: int) -> tuple[Type, Any]:
    fields, copies = [], {}
    for key, value in values.items():
        if not isinstance(key, str) or not key or not key.isprintable():
            raise Unstorable(f"a dict with the key {key!r:.60}, which cannot be stored. Use printable text for keys.")
        kind, copies[key] = typed(value, depth + 1)
        fields.append((key, kind))
    return Record(tuple(fields)), copies


def _typed_time(value: Any) -> tuple[Type, int]:
    if isinstance(value, np.datetime64):
        if value.dtype != "M8[ns]":
            raise Unstorable(f"{described(value)}, which cannot be stored. Give a time in nanoseconds or microseconds.")
        return frozenset(["timestamp[ns]"]), int(value.astype(np.int64))
    offset, extra = value.utcoffset(), getattr(value, "nanosecond", 0)  # pandas.Timestamp has nanoseconds.
    local = datetime.datetime.combine(value.date(), value.time())
    count = (local - _EPOCH - (offset or datetime.timedelta())) // _MICROSECOND * 1000 + extra
    name = f"timestamp[{'ns' if extra else 'us'}{'' if offset is None else ', UTC'}]"
    return frozenset([name, FAR] if abs(count) > LARGEST_INT64 else [name]), count
