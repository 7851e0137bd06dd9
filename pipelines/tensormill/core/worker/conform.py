"""Check one value of a row against its field, or find the field that it implies."""

import datetime
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset.schema import Field, arrow_type, column_field
from tensormill.errors import ItemError


class SchemaMisfit(ItemError):
    """A row that does not fit the dataset's schema."""


def misfit(name: str, field: Field, found: str) -> SchemaMisfit:
    return SchemaMisfit(f'"{name}" is {found}, which does not fit the schema\'s {field}')


def infer_field(name: str, value: Any) -> Field:
    """Any array's first axis may vary from row to row, since one row cannot show that it does not."""
    value = _unwrapped(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return Field("int64")
    if isinstance(value, list | tuple) and value and all(isinstance(one, str) for one in value):
        return Field("list<string>")
    if isinstance(value, list | tuple) or (hasattr(value, "__array_interface__") and not np.isscalar(value)):
        array = _as_array(name, value)
        return Field(array.dtype.name, (None, *array.shape[1:]))
    if isinstance(value, np.datetime64):
        return Field("timestamp[ns]")
    if isinstance(value, str | bytes | bool | float | np.number | np.bool_ | datetime.date):
        try:
            return column_field(pa.array([value]).type)
        except (pa.ArrowException, UnicodeError):
            pass
    raise SchemaMisfit(
        f'"{name}" is {_described(value)}, which cannot be stored. Give a number, text, bytes, a date or an array.'
    )


def is_empty_list(value: Any) -> bool:
    """`[]` and `np.array([])` show no type and no shape, so they fit any list or ragged array."""
    if isinstance(value, np.ndarray):
        return value.shape == (0,) and value.dtype.type is np.float64
    return isinstance(value, list | tuple) and not value


def converter(name: str, field: Field) -> Callable[[Any], Any]:
    """A function that returns a value as it will be stored, or raises `SchemaMisfit`."""
    if field.is_array:
        return lambda value: np.array(conform_array(name, field, value), order="C")  # callers may reuse theirs
    convert = _scalar_converter(field.dtype)

    def checked(value: Any) -> Any:
        try:
            return None if value is None else convert(_unwrapped(value))
        except (TypeError, ValueError, OverflowError, pa.ArrowException):
            raise misfit(name, field, _described(value)) from None

    return checked


def conform_array(name: str, field: Field, value: Any, *, rows: int | None = None) -> NDArray[Any]:
    """One row's array, or with `rows` that many stacked. Casts that could lose information are misfits."""
    if value is None:
        raise misfit(name, field, "missing (only columns may be None)")
    if rows is None and not field.shape[0] and is_empty_list(value):
        return np.empty((0, *field.tail), field.dtype)
    array = _as_array(name, value)
    wanted = field.shape if rows is None else (rows, *field.shape)
    if array.ndim == len(wanted) and all(n in (None, size) for n, size in zip(wanted, array.shape, strict=True)):
        # Python's own numbers have no width to lose.
        plain = isinstance(value, list | tuple) and not any(isinstance(one, np.ndarray) for one in value[:1])
        with np.errstate(all="ignore"):
            if np.can_cast(array.dtype, field.dtype) or (plain and _holds(field.dtype, array)):
                return array.astype(field.dtype, copy=False)
    raise misfit(name, field, _described(array))


def _holds(dtype: str, array: NDArray[Any]) -> bool:
    if array.dtype.kind in "iu" and np.dtype(dtype).kind in "iu":
        return bool((array.astype(dtype) == array).all())
    return not array.size or np.can_cast(array.dtype, dtype, "same_kind")


def _as_array(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise SchemaMisfit(f'"{name}" is not an array: {error}') from None
    if array.dtype.kind not in "biufc" or np.ma.is_masked(value):
        raise SchemaMisfit(f'"{name}" is {_described(value)}; an array holds plain booleans or numbers')
    return array


def _scalar_converter(dtype: str) -> Callable[[Any], Any]:
    kind = arrow_type(dtype)
    if pa.types.is_integer(kind):
        integer = np.dtype(dtype).type
        return lambda value: integer(int(_only(value, (int, np.integer))))  # overflow raises
    if pa.types.is_floating(kind):
        real = np.dtype(dtype).type
        return lambda value: real(_only(value, (float, int, np.floating, np.integer)))
    if kind == pa.string():
        return lambda value: _only(value, (str,)).encode()
    return lambda value: pa.scalar(value, kind)


def _only(value: Any, kinds: tuple[type, ...]) -> Any:
    if isinstance(value, bool) or not isinstance(value, kinds):
        raise TypeError
    return value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, np.datetime64):  # Arrow takes neither its days nor its minutes
        return value if value.dtype == "M8[ns]" else value.item()
    if isinstance(value, str | int | float | np.generic):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray) or hasattr(value, "__array__"):
        array = value if isinstance(value, np.ndarray) else np.asarray(value)
        return array.tolist() if array.dtype.kind == "U" else array if array.ndim else array[()]
    return value


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}{list(value.shape)}"
    return f"the {type(value).__name__} {value!r:.60}"
