"""The one way to read a part's rows: in ranges, for a pass in order, or mapped, for a training loop."""

import contextlib
import errno
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tensormill.dataset import nested, shards
from tensormill.dataset.paged import paged_array, slices_of
from tensormill.dataset.parts import Part, arrays_path, read_parquet, rows_path
from tensormill.dataset.retype import as_type
from tensormill.dataset.rows import Ragged, Rows, offsets_of, ragged
from tensormill.dataset.schema import Schema, arrow_type, length_column, shape_column
from tensormill.store.contract import Store

PAGED_BYTES = 384 << 20
"""More than a part holds, unless it has one very large item."""


class PartReader:
    """Reads one part. Its Parquet file stays in memory once `column` or `read` has needed it."""

    def __init__(self, store: Store, schema: Schema, part: Part) -> None:
        self.store, self.schema, self.part = store, schema, part
        self._table: pa.Table | None = None
        self._offsets: dict[str, NDArray[np.int64]] = {}

    def table(self, columns: Sequence[str] | None = None, content: pa.Buffer | None = None) -> pa.Table:
        """Decode columns of the part's Parquet file, whose `content` the caller may have, and keep none of them."""
        with self._explained(path := rows_path(self.part.name)):
            table = read_parquet(self.store.mapped(path) if content is None else content, columns)
        for name, field in self.schema.items() if columns is None else ((n, self.schema.get(n)) for n in columns):
            if field and "struct<>" in field.dtype:  # Undo `nested.for_parquet`.
                kind = arrow_type(field.dtype)
                column = pa.chunked_array([as_type(chunk, kind) for chunk in table[name].chunks], kind)
                table = table.set_column(table.schema.get_field_index(name), name, column)
        return table

    def column(self, name: str, start: int = 0, stop: int | None = None) -> pa.Array:
        if self._table is None:
            self._table = self.table()
        column = self._table[name][start:stop]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def offsets(self, name: str) -> NDArray[np.int64]:
        """[rows + 1]: where each row's array starts along the first axis."""
        if name not in self._offsets:
            length = self.part.arrays[name].length
            self._offsets[name] = (
                offsets_of(self.column(length_column(name)).fill_null(0).to_numpy())
                if length is None
                else np.arange(self.part.rows + 1) * length
            )
        return self._offsets[name]

    def values(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """[stop - start, ...] of an array's rows laid end to end. They are read, so no memory stays in use."""
        field = self.schema[name]
        shape, step_bytes = (stop - start, *field.tail), math.prod(field.tail) * np.dtype(field.dtype).itemsize
        values = (paged_array if shape[0] * step_bytes > PAGED_BYTES else np.empty)(shape, field.dtype)
        first = start * step_bytes
        for some in slices_of(values) if values.size else ():
            self.read_into(self.shard_path(name), first, some.reshape(-1).view(np.uint8).data)
            first += some.nbytes
        return values

    def read_into(self, path: str, start: int, buffer: memoryview) -> None:
        """Fill a buffer from a range of one of the part's files."""
        with self._explained(path):
            found = self.store.read_into(path, start, buffer)
        self._refuse_short(path, found, buffer.nbytes)

    def mapped(self, name: str) -> NDArray[Any]:
        """[sum of lengths, ...]: all of an array's rows laid end to end, read-only and memory-mapped."""
        field = self.schema[name]
        shape = (self.part.arrays[name].total, *field.tail)
        if not math.prod(shape):
            return np.empty(shape, field.dtype)
        with self._explained(path := self.shard_path(name)):
            data = self.store.mapped(path)
        self._refuse_short(path, data.size, math.prod(shape) * np.dtype(field.dtype).itemsize)
        return np.frombuffer(data, field.dtype, math.prod(shape)).reshape(shape)

    def read(self, start: int, stop: int, names: Iterable[str] | None = None) -> Rows:
        columns, arrays = {}, {}
        for name in self.schema if names is None else names:
            if name in self.part.arrays:
                arrays[name] = self._array(name, start, stop)
            else:
                columns[name] = self.column(name, start, stop)
        return Rows(stop - start, columns, arrays)

    def _array(self, name: str, start: int, stop: int) -> Ragged:
        field, offsets = self.schema[name], self.offsets(name)[start : stop + 1]
        shapes = missing = None
        if field.varies_within:
            shapes = self.column(shape_column(name), start, stop).flatten().to_numpy().reshape(-1, len(field.shape))
        if self.part.arrays[name].missing:
            missing = nested.null_mask(self.column(length_column(name), start, stop))
        return ragged(self.values(name, int(offsets[0]), int(offsets[-1])), np.diff(offsets), shapes, missing)

    def shard_path(self, name: str) -> str:
        return shards.shard_path(arrays_path(self.part.name), name, self.schema[name], self.part.arrays[name])

    def _refuse_short(self, path: str, found: int, needed: int) -> None:
        if found < needed:
            raise OSError(f"{self.store}/{path} is cut short. Run tensormill verify --repair, then build.")

    @contextlib.contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            cure = "If the dataset was moved or rebuilt since it was opened, open it again; else run tensormill verify"
            raise FileNotFoundError(errno.ENOENT, f"A part is gone. {cure}", f"{self.store}/{path}") from None
