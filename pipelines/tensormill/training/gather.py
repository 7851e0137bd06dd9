"""Stored rows in any order, a field at a time."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset.nested import null_mask
from tensormill.dataset.rows import offsets_of
from tensormill.dataset.schema import ITEM_COLUMN, Field, Schema, length_column, shape_column
from tensormill.dataset.sequence import PartSequence
from tensormill.dataset.stored import StoredDataset
from tensormill.store.contract import overlapped
from tensormill.training.column_cache import FlatColumn, ObjectColumn, numpy_type
from tensormill.training.mapped_arrays import Indices, MappedArray, locate, untouched
from tensormill.training.remote_arrays import RemoteArray, cached_parquet


class Gatherer:
    """Holds no open file, thread or lock, so threads may share it and it works after a fork.

    Two threads may load one part at once. They write the same values, and mark it as loaded only afterwards.
    """

    def __init__(self, stored: StoredDataset) -> None:
        self._stored = stored
        self._fields: dict[str, _Column | _Array] = {}

    @cached_property
    def optional(self) -> frozenset[str]:
        """The names of the arrays that some rows lack."""
        arrays = (name for name, field in self._stored.all_fields.items() if field.is_array)
        return frozenset(name for name in arrays if self._stored.sequence(name).missing(name))

    def gather(self, rows: Indices, names: Sequence[str]) -> dict[str, Any]:
        """Columns as [rows], masked if any is null. Arrays as [rows, ...], or as a list if any differ or lack."""
        fields = self._loaded(rows, names)
        return {name: field.take(rows) for name, field in zip(names, fields, strict=True)}

    def lengths(self, name: str, rows: Indices) -> Indices:
        """Of an array's first axis, without reading the array."""
        return self._array(name, rows).spans(rows)[1]

    def views(self, name: str, rows: Indices) -> list[NDArray[Any]]:
        """Each row's array as it is stored, read-only and not copied. One that is missing is empty."""
        array = self._array(name, rows)
        return array.mapped.views(rows, *array.spans(rows))

    def runs(self, name: str, rows: Indices, skips: Indices, length: int) -> list[NDArray[Any]]:
        """Read-only [length, ...] from `skip` steps into each row's array, running on into the part's next rows."""
        array = self._array(name, rows)
        return array.mapped.views(rows, array.spans(rows)[0] + skips, np.full(len(rows), length))

    def _array(self, name: str, rows: Indices) -> "_Array":
        (array,) = self._loaded(rows, [name])
        assert isinstance(array, _Array), f"{name} is a column"
        return array

    def _loaded(self, rows: Indices, names: Sequence[str]) -> "list[_Column | _Array]":
        """The fields, after reading each Parquet file that these rows need once for all of them."""
        fields = [self._fields.get(name) or self._new_field(name) for name in names]
        waiting = [field for field in fields if not field.complete]
        for parts in {field.parts for field in waiting}:
            own = [field for field in waiting if field.parts is parts]
            owners = locate(parts, rows)[0]
            unread = np.logical_or.reduce([field.unread[owners] for field in own])
            list(overlapped(parts.store, partial(_load, parts, own), sorted(set(owners[unread].tolist()))))
            for field in own:
                field.complete = not field.unread.any()
        return fields

    def _new_field(self, name: str) -> "_Column | _Array":
        parts = self._stored.sequence(name)
        is_array = name != ITEM_COLUMN and parts.schema[name].is_array
        return self._fields.setdefault(name, _Array(parts, name) if is_array else _Column(parts, name))


def rows_within(nbytes: int, stored_with: Callable[[str], StoredDataset], schema: Schema) -> int:
    """How many average rows of these fields take that much memory once gathered, and at least one."""
    return max(1, nbytes // max(1, sum(_row_bytes(stored_with(name), name, field) for name, field in schema.items())))


def _row_bytes(stored: StoredDataset, name: str, field: Field) -> int:
    if not field.is_array:
        return 128 if numpy_type(field.dtype).kind == "O" else 8
    length, overhead = field.shape[0], 0
    if length is None or field.varies_within:
        total = stored.sequence(name).total(name) if name in stored.all_fields else 0
        length, overhead = total // max(1, len(stored)) + 1, 128  # each row is an object of its own
    return length * math.prod(field.tail) * np.dtype(field.dtype).itemsize + overhead


class _Column:
    def __init__(self, parts: PartSequence, name: str) -> None:
        self.parts, self.parquet_names = parts, [name]
        self.unread, self.complete = np.ones(len(parts.parts), bool), False
        dtype = numpy_type("string" if name == ITEM_COLUMN else parts.schema[name].dtype)
        values = ObjectColumn(parts) if dtype.kind == "O" else FlatColumn(parts, dtype)
        self.add, self.take = values.add, values.take


class _Array:
    """Only a ragged array needs anything from Parquet: its rows' lengths, and perhaps their shapes."""

    def __init__(self, parts: PartSequence, name: str) -> None:
        field, count = parts.schema[name], int(parts.starts[-1])
        self.parts, self.parquet_names = parts, [length_column(name)]
        self._shapes = self._missing = None
        if field.varies_within:
            self.parquet_names.append(shape_column(name))
            self._shapes = untouched(count * len(field.shape), np.dtype(np.int64)).reshape(count, len(field.shape))
        if parts.missing(name):
            self._missing = untouched(count, np.dtype(bool))
        self.mapped = (RemoteArray if parts.store.is_remote else MappedArray)(parts, name)
        self._length = parts.length(name)
        self.unread, self.complete = np.ones(len(parts.parts), bool), self._length is not None
        self._spans = untouched(0 if self.complete else 2 * count, np.dtype(np.int64)).reshape(-1, 2)

    def add(self, part: int, column: pa.ChunkedArray, shapes: pa.ChunkedArray | None = None) -> None:
        lengths = column.fill_null(0).to_numpy()
        rows = slice(self.parts.starts[part], self.parts.starts[part + 1])
        self._spans[rows] = np.column_stack([offsets_of(lengths)[:-1], lengths])
        if self._shapes is not None and shapes is not None:
            self._shapes[rows] = shapes.combine_chunks().flatten().to_numpy().reshape(len(lengths), -1)
        if self._missing is not None and column.null_count:
            self._missing[rows] = null_mask(column.combine_chunks())

    def spans(self, rows: Indices) -> tuple[Indices, Indices]:
        """Where each row's array starts in its shard, and its length."""
        if self._length is None:
            return self._spans[rows, 0], self._spans[rows, 1]
        return locate(self.parts, rows)[1] * self._length, np.full(len(rows), self._length)

    def take(self, rows: Indices) -> Any:
        if self._length is not None:
            return self.mapped.stacked(rows, self._length)
        arrays = [view.copy() for view in self.mapped.views(rows, *self.spans(rows))]
        if self._missing is None and self._shapes is None:
            return arrays
        shapes = [one.shape for one in arrays] if self._shapes is None else self._shapes[rows].tolist()
        missing = [False] * len(rows) if self._missing is None else self._missing[rows].tolist()
        return [
            None if lacks else one.reshape(shape) for one, shape, lacks in zip(arrays, shapes, missing, strict=True)
        ]


def _load(parts: PartSequence, fields: Sequence[_Column | _Array], part: int) -> None:
    reader, fields = parts.new_reader(part), [field for field in fields if field.unread[part]]
    content = cached_parquet(reader) if parts.store.is_remote else None
    table = reader.table([name for field in fields for name in field.parquet_names], content)
    for field in fields:
        field.add(part, *(table[name] for name in field.parquet_names))
        field.unread[part] = False
