"""Rows in memory, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class Ragged:
    """One array a row, end to end: `values` is [sum of lengths, ...] and `lengths` is [rows]."""

    values: NDArray[Any]
    lengths: NDArray[np.int64]

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """[rows + 1]: row i is `values[offsets[i]:offsets[i + 1]]`."""
        return offsets_of(self.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[row] for row in range(len(self)))

    def stacked(self) -> NDArray[Any]:
        """[rows, length, ...], for rows that all have one length."""
        length = int(self.lengths[0]) if len(self) else 0
        if (self.lengths != length).any():
            raise ValueError("these rows differ in length, so they cannot be stacked")
        return self.values.reshape(len(self), length, *self.values.shape[1:])


@dataclass(frozen=True)
class Rows:
    """Rows that fit a schema: Arrow arrays for its columns and `Ragged` for its arrays."""

    count: int
    columns: Mapping[str, Any]
    arrays: Mapping[str, Ragged]

    @property
    def nbytes(self) -> int:
        arrays = sum(array.values.nbytes for array in self.arrays.values())
        return arrays + sum(int(column.nbytes) for column in self.columns.values())

    def slice(self, start: int, stop: int) -> "Rows":
        arrays = {
            name: Ragged(array.values[array.offsets[start] : array.offsets[stop]], array.lengths[start:stop])
            for name, array in self.arrays.items()
        }
        return Rows(stop - start, {name: column[start:stop] for name, column in self.columns.items()}, arrays)


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    """The running sum of lengths, starting at 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenate(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    columns = {name: pa.concat_arrays([rows.columns[name] for rows in pieces]) for name in pieces[0].columns}
    arrays = {
        name: Ragged(
            np.concatenate([rows.arrays[name].values for rows in pieces]),
            np.concatenate([rows.arrays[name].lengths for rows in pieces]),
        )
        for name in pieces[0].arrays
    }
    return Rows(sum(rows.count for rows in pieces), columns, arrays)
