"""Rows in memory, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_LONG_ROW = 32  # From this length on, copying a row as one slice is cheaper than indexing each of its steps.


@dataclass(frozen=True)
class Ragged:
    """One array a row, end to end: `values` is [sum of lengths, ...] and `lengths` is [rows].

    Arrays that differ in more than their first axis are flattened. Then `shapes` is [rows, axes], and `lengths` counts
    single values. `missing` is [rows] if any row has no array; such a row has length 0 and reads as None.
    """

    values: NDArray[Any]
    lengths: NDArray[np.int64]
    # These two are fields only of `Irregular`, since the fields of a captured `Ragged` are part of users' code hashes.
    shapes = cast("NDArray[np.int64] | None", None)
    missing = cast("NDArray[np.bool_] | None", None)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """[rows + 1]: row i is `values[offsets[i]:offsets[i + 1]]`."""
        return offsets_of(self.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> Any:
        if self.missing is not None and self.missing[row]:
            return None
        values = self.values[self.offsets[row] : self.offsets[row + 1]]
        return values if self.shapes is None else values.reshape(self.shapes[row])

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[row] for row in range(len(self)))

    def stacked(self) -> NDArray[Any]:
        """[rows, length, ...], for rows that all have one length."""
        shapes = row_shapes(self)
        if (shapes != shapes[:1]).any() or self.missing is not None:
            raise ValueError("these rows differ in length, so they cannot be stacked")
        shape = shapes[0] if len(self) else (0, *self.values.shape[1:])
        return self.values.reshape(len(self), *shape)


@dataclass(frozen=True)
class Irregular(Ragged):
    """A `Ragged` that has `shapes` or `missing`."""

    shapes: NDArray[np.int64] | None
    missing: NDArray[np.bool_] | None


def ragged(
    values: NDArray[Any],
    lengths: NDArray[np.int64],
    shapes: NDArray[np.int64] | None,
    missing: NDArray[np.bool_] | None,
) -> Ragged:
    return (
        Ragged(values, lengths) if shapes is None and missing is None else Irregular(values, lengths, shapes, missing)
    )


def row_shapes(array: Ragged) -> NDArray[np.int64]:
    """[rows, axes]: the shape of each row's array."""
    if array.shapes is not None:
        return array.shapes
    shapes = np.tile(np.array(array.values.shape, np.int64), (len(array), 1))
    shapes[:, 0] = array.lengths
    return shapes


@dataclass(frozen=True)
class Rows:
    """Rows that fit a schema: Arrow arrays for its columns and `Ragged` for its arrays."""

    count: int
    columns: Mapping[str, Any]
    arrays: Mapping[str, Ragged]

    @property
    def nbytes(self) -> int:
        """The size of the values of all columns and arrays."""
        arrays = sum(array.values.nbytes for array in self.arrays.values())
        return arrays + sum(int(column.nbytes) for column in self.columns.values())

    def slice(self, start: int, stop: int) -> "Rows":
        """The rows [start, stop)."""
        arrays = {name: _sliced(array, start, stop) for name, array in self.arrays.items()}
        return Rows(stop - start, {name: column[start:stop] for name, column in self.columns.items()}, arrays)

    def take(self, indices: Any) -> "Rows":
        """The rows at these places, in that order."""
        places = np.asarray(indices, np.int64)
        columns = {name: column.take(places) for name, column in self.columns.items()}
        return Rows(len(places), columns, {name: _taken(array, places) for name, array in self.arrays.items()})


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    """The running sum of lengths, starting at 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenate(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    columns = {name: pa.concat_arrays([rows.columns[name] for rows in pieces]) for name in pieces[0].columns}
    arrays = {name: _joined([rows.arrays[name] for rows in pieces]) for name in pieces[0].arrays}
    return Rows(sum(rows.count for rows in pieces), columns, arrays)


def missing_rows(arrays: Sequence[Ragged]) -> NDArray[np.bool_] | None:
    """[rows of all]: which rows have no array, or None if all have one."""
    if all(array.missing is None for array in arrays):
        return None
    return np.concatenate([np.zeros(len(one), bool) if one.missing is None else one.missing for one in arrays])


def _sliced(array: Ragged, start: int, stop: int) -> Ragged:
    values = array.values[array.offsets[start] : array.offsets[stop]]
    shapes = None if array.shapes is None else array.shapes[start:stop]
    missing = array.missing[start:stop] if array.missing is not None and array.missing[start:stop].any() else None
    return ragged(values, array.lengths[start:stop], shapes, missing)


def _taken(array: Ragged, places: NDArray[np.int64]) -> Ragged:
    starts, lengths = array.offsets[places], array.lengths[places]
    if lengths.sum() > _LONG_ROW * len(places):
        runs = map(array.values.__getitem__, map(slice, starts.tolist(), (starts + lengths).tolist()))
        values = np.concatenate(list(runs), dtype=array.values.dtype)
    else:
        values = array.values[np.repeat(starts - offsets_of(lengths)[:-1], lengths) + np.arange(lengths.sum())]
    missing = array.missing[places] if array.missing is not None and array.missing[places].any() else None
    return ragged(values, lengths, None if array.shapes is None else array.shapes[places], missing)


def _joined(arrays: Sequence[Ragged]) -> Ragged:
    values = np.concatenate([array.values for array in arrays], dtype=arrays[0].values.dtype)
    shapes = None if arrays[0].shapes is None else np.concatenate([row_shapes(array) for array in arrays])
    return ragged(values, np.concatenate([array.lengths for array in arrays]), shapes, missing_rows(arrays))
