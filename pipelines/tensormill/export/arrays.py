"""A dataset's fields as plain arrays, for formats that have no nulls, ragged rows or lists."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.rows import offsets_of
from tensormill.dataset.schema import arrow_type, length_column, shape_column
from tensormill.dataset.sequence import spans
from tensormill.dataset.stored import StoredDataset
from tensormill.export.columns import Column, as_text, is_number, survey

Piece = tuple[int, int, int]
"""An array's place in a list, and a range of its first axis."""

_MOST_PIECES_A_TASK = 256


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
        """The size of one step along the first axis."""
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def ranges(self, nbytes: int, multiple: int = 1) -> list[tuple[int, int]]:
        """The first axis in pieces of about this size, each starting at a multiple of `multiple`."""
        step = max(1, nbytes // max(1, self.row_bytes * multiple)) * multiple
        return [(start, min(start + step, self.shape[0])) for start in range(0, self.shape[0], step)]


@dataclass(frozen=True)
class TextArray(LazyArray):
    """Text, with how many characters it has before any padding."""

    characters: int = 0


def arrays_of(stored: StoredDataset, names: Sequence[str] | None = None) -> list[LazyArray]:
    """One array a field, as docs/rows.md lays them out.

    Ragged rows and bytes lie end to end beside NAME_lengths, and also NAME_shapes if they are flattened. A field with
    nulls has NAME_missing beside it, and NaN, zero or "" in their place. Dates, lists and dicts become text.
    """
    names = list(stored.schema if names is None else names)
    columns = survey(stored, [name for name in names if not stored.all_fields[name].is_array])
    found: list[LazyArray] = []
    taken = set(stored.all_fields)
    for name in names:
        for suffix, kind, shape, read in _of_column(columns[name]) if name in columns else _of_array(stored, name):
            key, dtype = name + suffix, np.dtype(kind)
            while suffix and key in taken:
                key += "_"
            taken.add(key)
            if dtype.kind == "U":
                found.append(TextArray(key, dtype, shape, read, characters=sum(columns[name].lengths)))
            else:
                found.append(LazyArray(key, dtype, shape, read))
    return found


def in_tasks(arrays: Sequence[LazyArray], pieces: Iterable[Piece], nbytes: int) -> list[list[Piece]]:
    """Share out pieces in order, about `nbytes` a task, so that thousands of small arrays need only a few tasks."""
    tasks: list[list[Piece]] = []
    room = 0
    for index, start, stop in pieces:
        size = max(nbytes // _MOST_PIECES_A_TASK, (stop - start) * arrays[index].row_bytes)
        if size > room:
            tasks.append([])
            room = nbytes
        tasks[-1].append((index, start, stop))
        room -= size
    return tasks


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


def _of_column(column: Column) -> _Described:
    dtype, rows = column.stored.all_fields[column.name].dtype, (len(column.stored),)
    if dtype == "binary":
        yield "", np.uint8, (sum(column.lengths),), partial(_bytes, column)
        yield "_lengths", np.int64, rows, partial(column.read, convert=_byte_lengths)
    else:
        yield (
            "",
            dtype if is_number(arrow_type(dtype)) else f"U{column.longest}",
            rows,
            partial(column.read, convert=_filled),
        )
    if column.nulls:
        yield "_missing", np.bool_, rows, partial(column.read, convert=_missing)


def _stacked(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return stored.read(start, stop, [name]).arrays[name].stacked()


def _end_to_end(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return stored.sequence(name).values(name, start, stop)


def _array_lengths(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    return stored.sequence(name).lengths(name, start, stop)


def _array_shapes(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    shapes = stored.sequence(name).read(start, stop, [shape_column(name)]).columns[shape_column(name)]
    return np.asarray(shapes.flatten().to_numpy()).reshape(stop - start, -1)


def _missing_arrays(stored: StoredDataset, name: str, start: int, stop: int) -> NDArray[Any]:
    lengths = stored.sequence(name).read(start, stop, [length_column(name)]).columns[length_column(name)]
    return np.asarray(lengths.is_null().to_numpy(zero_copy_only=False))


def _filled(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text becomes objects in numpy, which a writer with variable-length text need never pad."""
    if not is_number(values.type):
        return as_text(values)
    return values if pa.types.is_floating(values.type) else values.fill_null(pa.scalar(0).cast(values.type))


def _missing(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.is_null()


def _byte_lengths(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_length(values).fill_null(0).cast(pa.int64())


def _bytes(column: Column, start: int, stop: int) -> NDArray[Any]:
    pieces = [
        b"".join(column.of_part(part).drop_null().to_pylist())[low:high]
        for part, low, high in spans(offsets_of(column.lengths), start, stop)
    ]
    return np.frombuffer(b"".join(pieces), np.uint8)
