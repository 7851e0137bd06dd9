"""Gathered rows in the forms that their users take: as they are, padded, or ready for PyTorch to collate."""

import json
import math
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tensormill.errors import Refused, nearest

if TYPE_CHECKING:
    from tensormill.dataset.schema import Field, Schema

_NUMBER_LISTS = ("list<bool", "list<int", "list<uint", "list<float")


def plain_batch(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Floats and times need no mask for their nulls: NaN and NaT say it."""
    return {
        name: values.data if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fM" else values
        for name, values in batch.items()
    }


def fills_of(schema: "Schema", pad_value: float | Mapping[str, float]) -> dict[str, np.generic]:
    """What each field is padded with, in the type that its batches have. Booleans keep False unless they are named."""
    dtypes = {name: _values_dtype(one) for name, one in schema.items() if _is_padded(one)}
    if not isinstance(pad_value, Mapping):
        pad_value = {name: pad_value for name, dtype in dtypes.items() if dtype.kind != "b"}
    for name in pad_value:
        if name not in dtypes:
            raise Refused(f'pad_value: "{name}" is no field that is padded; {nearest(str(name), dtypes)}')
    return {name: holding(dtypes[name], value, name).type(value) for name, value in pad_value.items()}


def holding(dtype: np.dtype[Any], value: Any, name: str) -> np.dtype[Any]:
    """The type for a field's values and one more. Integers widen as far as they must, as uint16 does for -100."""
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, int | float):
        if dtype.kind in "fc" and not float(np.finfo(dtype).max) < abs(number) < math.inf:
            return dtype
        if dtype.kind == "b" and number in (0, 1):
            return dtype
        if dtype.kind in "iu" and number % 1 == 0:
            for wider in (dtype, *map(np.dtype, ["int16", "int32", "int64"])):
                if np.can_cast(dtype, wider) and np.iinfo(wider).min <= number <= np.iinfo(wider).max:
                    return wider
    raise Refused(f'"{name}" holds {dtype}, so {value!r:.60} cannot stand among its values. Give it a number that can.')


def padded_batch(
    batch: Mapping[str, Any],
    schema: "Schema",
    optional: Container[str] = (),
    fills: Mapping[str, np.generic] | None = None,
) -> dict[str, Any]:
    """Ragged arrays and lists of numbers as [rows, longest, ...] beside `<name>_length`, padded with zero or a fill.

    An array that varies in a later axis is padded in every axis, beside `<name>_shape`. An `optional` array, which
    some rows of the dataset lack, has `<name>_missing` beside it in every batch.
    """
    padded = plain_batch(batch)
    for name, field in schema.items():
        beside = {}
        if _is_padded(field):
            fill = (fills or {}).get(name, _values_dtype(field).type(0))
            if field.varies_within:
                padded[name], beside["shape"] = _padded_everywhere(batch[name], field, fill)
            else:
                rows = batch[name] if field.is_array else _without_nulls(batch[name], _values_dtype(field))
                padded[name], beside["length"] = _padded(rows, fill, field.tail)
        if name in optional:
            beside["missing"] = np.array([row is None for row in batch[name]], bool)
        for suffix, values in beside.items():
            key = f"{name}_{suffix}"
            while key in padded:
                key += "_"
            padded[key] = values
    return padded


def collatable_rows(batch: Mapping[str, Any], schema: "Schema", optional: Container[str] = ()) -> list[dict[str, Any]]:
    """Rows of numbers, text, bytes and arrays of one shape, which are views of the padded batch."""
    padded = padded_batch(batch, schema, optional)
    columns = {name: _collatable(values, schema.get(name)) for name, values in padded.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _collatable(values: NDArray[Any], field: "Field | None") -> Any:
    if values.dtype.kind == "M":
        return values.view(np.int64)
    if values.dtype.kind != "O" or field is None:
        return np.ma.getdata(values)
    if field.dtype.startswith(("list<", "struct<")):
        return [json.dumps(value, ensure_ascii=False, default=str) for value in values]
    empty = b"" if field.dtype == "binary" else ""
    return [empty if value is None else value for value in values.tolist()]


def _is_padded(field: "Field") -> bool:
    return None in field.shape or field.dtype.startswith(_NUMBER_LISTS)


def _values_dtype(field: "Field") -> np.dtype[Any]:
    return np.dtype(field.dtype if field.is_array else field.dtype[5:-1])


def _filled(shape: tuple[int, ...], fill: np.generic) -> NDArray[Any]:
    return np.full(shape, fill) if fill else np.zeros(shape, fill.dtype)  # Zeros cost nothing until they are touched.


def _padded(rows: Any, fill: np.generic, tail: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if isinstance(rows, np.ndarray):
        return rows.astype(fill.dtype, copy=False), np.full(len(rows), rows.shape[1])
    rows = [() if row is None else row for row in rows]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    padded = _filled((len(rows), lengths.max(initial=0), *tail), fill)
    for target, row in zip(padded, rows, strict=True):
        if len(row):
            target[: len(row)] = row
    return padded, lengths


def _padded_everywhere(rows: Sequence[Any], field: "Field", fill: np.generic) -> tuple[NDArray[Any], NDArray[np.int64]]:
    rank = len(field.shape)
    shapes = np.array([(0,) * rank if row is None else row.shape for row in rows], np.int64).reshape(-1, rank)
    largest = np.maximum(shapes.max(axis=0, initial=0), [size or 0 for size in field.shape])
    padded = _filled((len(rows), *largest), fill)
    for target, row in zip(padded, rows, strict=True):
        if row is not None:
            target[tuple(map(slice, row.shape))] = row
    return padded, shapes


def _without_nulls(lists: Sequence[Any], dtype: np.dtype[Any]) -> list[list[Any]]:
    null = null_value(dtype)
    return [[null if one is None else one for one in values or ()] for values in lists]


def null_value(dtype: np.dtype[Any]) -> Any:
    """What stands for a null where there is no mask, and lies under it where there is one."""
    if dtype.kind == "M":
        return np.array("NaT", dtype)[()]
    return {"b": False, "i": -1, "u": 0, "f": np.nan}[dtype.kind]
