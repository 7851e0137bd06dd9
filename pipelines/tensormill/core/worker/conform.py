"""Check values against a declared field. Each is stored exactly, or its item fails.

The one exception is a Python float, which is rounded into a declared float32 or float16: the author asked for that.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.core.worker.value_types import Unstorable, checked_text, described, list_as_array, typed, unwrapped
from tensormill.dataset.column_types import LARGEST_INT64, NANOSECONDS
from tensormill.dataset.retype import Inexact, as_dtype, as_field, numpy_dtype
from tensormill.dataset.rows import Ragged
from tensormill.dataset.schema import Field, arrow_type
from tensormill.errors import ItemError

Converter = Callable[[Any], Any]

MISSING_ARRAY = "missing (only columns may be None)"


class SchemaMisfit(ItemError):
    """A row that does not fit the dataset's schema.

    `signature` is the item's signature if it lost only to other items, so that it may fit once those are gone.
    """

    signature: str | None = None


def misfit(name: str, field: Field, found: str) -> SchemaMisfit:
    return SchemaMisfit(f'"{name}" is {found}, which does not fit the schema\'s {field}')


def converter(name: str, field: Field) -> Converter:
    """A function that returns the copy of a value that `packing` takes, or raises `SchemaMisfit`."""
    convert = partial(_array, name, field) if field.is_array else _column_converter(arrow_type(field.dtype))

    def checked(value: Any) -> Any:
        try:
            return convert(value)
        except Unstorable as error:
            raise SchemaMisfit(f'"{name}" is {error}') from None
        except (TypeError, ValueError, OverflowError, pa.ArrowException):
            raise misfit(name, field, described(value)) from None

    return checked


def conform_whole(name: str, field: Field, values: pa.Array | Ragged) -> Any:
    """A whole column or array in a declared field. An array may widen but never narrows, whatever its values."""
    if isinstance(values, Ragged):
        source = values.values
        found, untyped = described(source), source.shape == (0,) and source.dtype == np.float64
        narrows = field.is_array and not untyped and not np.can_cast(source.dtype, field.dtype)
    else:
        found, has_floats = str(values.type), pa.types.is_floating(values.type) and values.null_count < len(values)
        narrows = has_floats and field.dtype.startswith(("int", "uint"))
    if narrows:
        raise misfit(name, field, found)
    try:
        conformed = as_field(values, field, rounding=True)
    except Inexact:
        raise misfit(name, field, found) from None
    if field.is_array and conformed.missing is not None:
        raise misfit(name, field, MISSING_ARRAY)
    return conformed


def _array(name: str, field: Field, value: Any) -> NDArray[Any]:
    if value is None:
        raise misfit(name, field, MISSING_ARRAY)
    if type(value) is np.ndarray and value.dtype == field.dtype and _has_shape(value, field):
        return np.array(value, order="C")
    listed = isinstance(value, list | tuple)
    array = list_as_array(value) if listed else unwrapped(np.asarray(value) if isinstance(value, range) else value)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufc":
        raise TypeError
    dtype = np.dtype(field.dtype)
    if array.shape == (0,) and array.dtype == np.float64 and not field.shape[0]:
        return np.empty([size or 0 for size in field.shape], dtype)
    # Python's own numbers have no width to lose, so their values decide.
    plain = listed and not any(isinstance(one, np.ndarray) for one in value[:1])
    alike = np.can_cast(array.dtype, dtype, "same_kind") or (array.dtype.kind in "iu" and dtype.kind in "iu")
    if not _has_shape(array, field) or not (np.can_cast(array.dtype, dtype) or (plain and (alike or not array.size))):
        raise misfit(name, field, described(array))
    return np.array(as_dtype(array, dtype, rounding=plain), order="C")


def _has_shape(array: NDArray[Any], field: Field) -> bool:
    sizes = zip(field.shape, array.shape, strict=False)
    return array.ndim == len(field.shape) and all(wanted in (None, size) for wanted, size in sizes)


def _column_converter(kind: pa.DataType) -> Converter:
    types = pa.types
    convert: Converter
    if types.is_integer(kind):
        limits = np.iinfo(numpy_dtype(kind))
        convert = partial(_integer, int(limits.min), int(limits.max))
    elif types.is_floating(kind):
        convert = partial(_real, numpy_dtype(kind).type)
    elif types.is_list(kind):
        convert = partial(_list, _column_converter(kind.value_type))
    elif types.is_struct(kind):
        convert = partial(_dict, {field.name: _column_converter(field.type) for field in kind})
    elif types.is_timestamp(kind):
        convert = partial(_time, NANOSECONDS[kind.unit], kind.tz is not None)
    elif kind == pa.string():
        convert = _text
    else:
        convert = partial(_other, kind)
    return lambda value: None if value is None or (plain := unwrapped(value)) is None else convert(plain)


def _integer(low: int, high: int, value: Any) -> int:
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool | np.timedelta64) or not low <= (number := int(_only(value, int, np.integer))) <= high:
        raise TypeError
    return number


def _real(real: type[np.floating[Any]], value: Any) -> Any:
    if real is np.float64 and isinstance(value, float):
        return value
    if isinstance(_only(value, float, int, np.floating, np.integer), bool | np.timedelta64):
        raise TypeError
    with np.errstate(over="ignore"):
        stored = float(real(value))
    if isinstance(value, float):
        same = math.isfinite(stored) == math.isfinite(value)
    else:
        same = stored == (value.item() if isinstance(value, np.generic) else value) or math.isnan(stored)
    if not same:
        raise ValueError
    return stored


def _text(value: Any) -> str:
    return checked_text(_only(value, str))


def _list(convert: Converter, value: Any) -> list[Any]:
    return list(map(convert, _only(value, list, tuple, np.ndarray)))


def _dict(converters: Mapping[str, Converter], value: Any) -> dict[str, Any]:
    if not _only(value, Mapping).keys() <= converters.keys():
        raise ValueError
    return {key: converters[key](one) for key, one in value.items()}


def _time(unit_ns: int, has_zone: bool, value: Any) -> int:
    kind, count = typed(_only(value, datetime.datetime, np.datetime64))
    if any("UTC" in str(name) for name in kind or ()) != has_zone or count % unit_ns:
        raise ValueError
    if abs(count // unit_ns) > LARGEST_INT64:
        raise OverflowError
    return int(count)


def _other(kind: pa.DataType, value: Any) -> Any:
    """Arrow takes many values by changing them, such as text for bytes or a time for a date."""
    if isinstance(value, bytes) and kind == pa.binary():
        return value
    if (stored := pa.scalar(value, kind).as_py()) != value:
        raise ValueError
    return stored


def _only(value: Any, *classes: type) -> Any:
    if not isinstance(value, classes):
        raise TypeError
    return value
