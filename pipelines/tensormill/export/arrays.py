"""A dataset's fields as plain arrays, for formats that have no nulls, ragged rows or lists."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.nested import as_json
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.schema import arrow_type, length_column, shape_column
from tensormill.dataset.sequence import spans
from tensormill.dataset.stored import StoredDataset


@dataclass(frozen=True)
class LazyArray:
    """An array too large to hold: `read(start, stop)` gives a range of its first axis, on any worker.

    Text has a numpy "U" dtype. `chunk_rows` is for formats with chunks; None lets the writer choose.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[int, int], NDArray[Any]]
    chunk_rows: int | None = None

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def ranges(self, nbytes: int, multiple: int = 1) -> list[tuple[int, int]]:
        """The first axis in pieces of about this size, each starting at a multiple of `multiple`."""
        step = max(1, nbytes // max(1, self.row_bytes * multiple)) * multiple
        return [(start, min(start + step, self.shape[0])) for start in range(0, self.shape[0], step)]


def arrays_of(stored: StoredDataset, names: Sequence[str] | None = None) -> list[LazyArray]:
    """One array a field. Ragged rows and bytes lie end to end, beside NAME_lengths. A column with nulls
    has NAME_missing beside it, and NaN, zero or "" in their place. Dates and lists become text.
    """
    found, taken = [], set(stored.all_fields)
    for name in stored.schema if names is None else names:
        field = stored.all_fields[name]
        for suffix, dtype, shape, read in (_of_array if field.is_array else _of_column)(stored, name):
            key = name + suffix
            while suffix and key in taken:
                key += "_"
            taken.add(key)
            found.append(LazyArray(key, np.dtype(dtype), shape, read))
    return found


_Described = Iterator[tuple[str, Any, tuple[int, ...], Callable[[int, int], NDArray[Any]]]]


def _of_array(stored: StoredDataset, name: str) -> _Described:
    field, parts = stored.all_fields[name], stored.sequence(name)
    if (length := parts.length(name)) is not None:
        yield "", field.dtype, (len(stored), length, *field.tail), partial(_stacked, stored, name)
    else:
        yield "", field.dtype, (parts.total(name), *field.tail), partial(_end_to_end, stored, name)
        yield "_lengths", np.int64, (len(stored),), partial(_array_lengths, stored, name)
        if field.varies_within:
            yield "_shapes", np.int64, (len(stored), len(field.shape)), partial(_array_shapes, stored, name)
        if parts.missing(name):
            yield "_missing", np.bool_, (len(stored),), partial(_missing_arrays, stored, name)


def _of_column(stored: StoredDataset, name: str) -> _Described:
    dtype, rows = stored.all_fields[name].dtype, (len(stored),)
    nulls, widest, totals = 0, 1, []
    for start, stop in stored.ranges():
        column = _column(stored, name, start, stop)
        nulls += column.null_count
        if dtype == "binary":
            totals.append(pc.sum(pc.binary_length(column)).as_py() or 0)
        elif not _is_number(dtype):
            widest = max(widest, pc.max(pc.utf8_length(_as_text(column))).as_py())
    if dtype == "binary":
        yield "", np.uint8, (sum(totals),), partial(_bytes, stored, name, offsets_of(totals))
        yield "_lengths", np.int64, rows, partial(_byte_lengths, stored, name)
    else:
        yield "", dtype if _is_number(dtype) else f"U{widest}", rows, partial(_filled, stored, name)
    if nulls:
        yield "_missing", np.bool_, rows, partial(_missing, stored, name)


def _is_number(dtype: str) -> bool:
    kind = arrow_type(dtype)
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _column(stored: StoredDataset, name: str, start: int, stop: int) -> Any:
    return stored.read(start, stop, [name]).columns[name]


def _as_text(column: Any) -> Any:
    return (as_json(column) if pa.types.is_nested(column.type) else column.cast(pa.large_string())).fill_null("")


def _stacked(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return stored.read(start, stop, [name]).arrays[name].stacked()


def _end_to_end(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return stored.sequence(name).values(name, start, stop)


def _array_lengths(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    parts = stored.sequence(name)
    pieces = [
        np.diff(parts.reader(i).offsets(name)[low : high + 1]) for i, low, high in spans(parts.starts, start, stop)
    ]
    return np.concatenate(pieces)


def _array_shapes(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    shapes = stored.sequence(name).read(start, stop, [shape_column(name)]).columns[shape_column(name)]
    return np.asarray(shapes.flatten().to_numpy()).reshape(stop - start, -1)


def _missing_arrays(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    lengths = stored.sequence(name).read(start, stop, [length_column(name)]).columns[length_column(name)]
    return np.asarray(lengths.is_null().to_numpy(zero_copy_only=False))


def _filled(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    """Text comes as objects, which a writer with variable-length text need never pad."""
    column = _column(stored, name, start, stop)
    if not _is_number(stored.all_fields[name].dtype):
        column = _as_text(column)
    elif not pa.types.is_floating(column.type):
        column = column.fill_null(pa.scalar(0).cast(column.type))
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _missing(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return np.asarray(_column(stored, name, start, stop).is_null().to_numpy(zero_copy_only=False))


def _byte_lengths(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return np.asarray(pc.binary_length(_column(stored, name, start, stop)).fill_null(0).to_numpy(), np.int64)


def _bytes(stored: StoredDataset, name: str, starts: NDArray[np.int64], start: int, stop: int) -> NDArray[Any]:
    pieces = [
        b"".join(_column(stored, name, *stored.ranges()[index]).drop_null().to_pylist())[low:high]
        for index, low, high in spans(starts, start, stop)
    ]
    return np.frombuffer(b"".join(pieces), np.uint8)
