"""Parts end to end, read as one run of rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.parts import Part
from tensormill.dataset.rows import Rows, concatenate, offsets_of, ragged
from tensormill.dataset.schema import Field, Schema, arrow_type, length_column, shape_column
from tensormill.store.contract import Store


class PartSequence:
    """Reads ranges in order with little memory: only the part that was read last stays open."""

    def __init__(self, store: Store, schema: Schema, parts: Sequence[Part]) -> None:
        self.store, self.schema = store, schema
        self.parts = [part for part in parts if part.rows]
        self.starts = offsets_of([part.rows for part in self.parts])
        self._open: PartReader | None = None

    def new_reader(self, index: int) -> PartReader:
        return PartReader(self.store, self.schema, self.parts[index])

    def reader(self, index: int) -> PartReader:
        """The reader of a part, which is the previous one if that was of the same part."""
        reader = self._open
        if reader is None or reader.part is not self.parts[index]:
            reader = self._open = self.new_reader(index)
        return reader

    def read(self, start: int, stop: int, names: Sequence[str]) -> Rows:
        pieces = [self.reader(i).read(low, high, names) for i, low, high in spans(self.starts, start, stop)]
        return concatenate(pieces) if pieces else self._no_rows(names)

    def total(self, name: str) -> int:
        """The sum of an array's lengths over all rows."""
        return sum(part.arrays[name].total for part in self.parts)

    def missing(self, name: str) -> int:
        """How many rows lack an array."""
        return sum(part.arrays[name].missing for part in self.parts)

    def length(self, name: str) -> int | None:
        """The length that an array has in every row, or None if it varies."""
        if self.schema[name].varies_within:
            return None
        lengths = {part.arrays[name].length for part in self.parts} or {self.schema[name].shape[0]}
        return lengths.pop() if len(lengths) == 1 else None

    def lengths(self, name: str, start: int, stop: int) -> NDArray[np.int64]:
        """[stop - start]: the lengths of an array's rows, without reading the array."""
        pieces = spans(self.starts, start, stop)
        return np.concatenate([np.diff(self.reader(i).offsets(name)[low : high + 1]) for i, low, high in pieces])

    def shared_size(self, name: str, axis: int) -> int | None:
        """The size that one axis of an array has in every row that has the array, or None if it varies."""
        if (declared := self.schema[name].shape[axis]) is not None:
            return declared
        flattened = self.schema[name].varies_within
        if not (flattened or self.missing(name)):
            return self.length(name)
        sizes: set[int] = set()
        for index in range(len(self.parts)):
            table = self.new_reader(index).table([length_column(name), *[shape_column(name)] * flattened]).drop_null()
            found = pc.list_element(table[shape_column(name)], axis) if flattened else table[length_column(name)]
            sizes.update(pc.unique(found).to_pylist())
            if len(sizes) > 1:
                return None
        return sizes.pop() if sizes else None

    def values(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """[stop - start, ...] of an array's rows laid end to end."""
        starts = offsets_of([part.arrays[name].total for part in self.parts])
        pieces = [self.reader(i).values(name, low, high) for i, low, high in spans(starts, start, stop)]
        if not pieces:
            return self._no_rows([name]).arrays[name].values
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _no_rows(self, names: Sequence[str]) -> Rows:
        columns, arrays = {}, {}
        for name in names:
            field = self.schema.get(name, Field("string"))
            if field.is_array:
                shapes = np.empty((0, len(field.shape)), np.int64) if field.varies_within else None
                arrays[name] = ragged(np.empty((0, *field.tail), field.dtype), np.empty(0, np.int64), shapes, None)
            else:
                columns[name] = pa.array([], arrow_type(field.dtype))
        return Rows(0, columns, arrays)


def spans(starts: NDArray[np.int64], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Cut [start, stop) at `starts`: each piece's index, and its bounds counted from that piece's start."""
    index = int(np.searchsorted(starts, start, "right")) - 1
    while start < stop:
        base, end = int(starts[index]), min(stop, int(starts[index + 1]))
        if end > start:
            yield index, start - base, end - base
        start, index = end, index + 1
