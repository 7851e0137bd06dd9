"""Gathered rows in the forms that their users take: as they are, padded, or ready for PyTorch to collate."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tensormill.dataset.schema import Field, Schema

_NUMBER_LISTS = ("list<bool", "list<int", "list<uint", "list<float")


def plain_batch(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Floats and times need no mask for their nulls: NaN and NaT say it."""
    return {
        name: values.data if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fM" else values
        for name, values in batch.items()
    }


def padded_batch(batch: Mapping[str, Any], schema: "Schema", optional: Container[str] = ()) -> dict[str, Any]:
    """Ragged arrays and lists of numbers as [rows, longest, ...] with zeros at the end, beside `<name>_length`.

    An array that varies in a later axis is padded in every axis, beside `<name>_shape`. An `optional` array, which
    some rows of the dataset lack, has `<name>_missing` beside it in every batch.
    """
    padded = plain_batch(batch)
    for name, field in schema.items():
        beside = {}
        if field.varies_within:
            padded[name], beside["shape"] = _padded_everywhere(batch[name], field)
        elif field.shape[:1] == (None,):
            padded[name], beside["length"] = _padded(batch[name], field.dtype, field.tail)
        elif field.dtype.startswith(_NUMBER_LISTS):
            padded[name], beside["length"] = _padded_lists(batch[name], field.dtype[5:-1])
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


def _padded(rows: Any, dtype: str, tail: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if isinstance(rows, np.ndarray):
        return rows, np.full(len(rows), rows.shape[1])
    rows = [() if row is None else row for row in rows]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    padded = np.zeros((len(rows), lengths.max(initial=0), *tail), dtype)
    for target, row in zip(padded, rows, strict=True):
        if len(row):
            target[: len(row)] = row
    return padded, lengths


def _padded_everywhere(rows: Sequence[Any], field: "Field") -> tuple[NDArray[Any], NDArray[np.int64]]:
    rank = len(field.shape)
    shapes = np.array([(0,) * rank if row is None else row.shape for row in rows], np.int64).reshape(-1, rank)
    largest = np.maximum(shapes.max(axis=0, initial=0), [size or 0 for size in field.shape])
    padded = np.zeros((len(rows), *largest), field.dtype)
    for target, row in zip(padded, rows, strict=True):
        if row is not None:
            target[tuple(map(slice, row.shape))] = row
    return padded, shapes


def _padded_lists(lists: Sequence[Any], dtype: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
    null = null_value(np.dtype(dtype))
    return _padded([[null if one is None else one for one in values or ()] for values in lists], dtype, ())


def null_value(dtype: np.dtype[Any]) -> Any:
    """What stands for a null where there is no mask, and lies under it where there is one."""
    if dtype.kind == "M":
        return np.array("NaT", dtype)[()]
    return {"b": False, "i": -1, "u": 0, "f": np.nan}[dtype.kind]
