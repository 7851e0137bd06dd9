"""Which rows a view of a dataset holds, and which of those an index asks for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill.training.mapped_arrays import Indices


@dataclass(frozen=True, eq=False)
class Selection:
    """Row numbers, in ascending order. It pickles as at most a bit for each row that it spans."""

    rows: range | Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.rows, range) or not len(self):
            return Selection, (self.rows,)
        held = np.zeros(self.rows[-1] - self.rows[0] + 1, bool)
        held[self.rows - self.rows[0]] = True
        return _unpacked, (int(self.rows[0]), np.packbits(held).tobytes())

    def at(self, places: Indices) -> Indices:
        return places + self.rows.start if isinstance(self.rows, range) else self.rows[places]


def _unpacked(first: int, bits: bytes) -> Selection:
    return Selection(first + np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8))))


def places_of(index: Any, count: int) -> Indices:
    """The places in [0, count) that an int, a slice, a list of ints or a mask names. An int gives a 0-d array."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    if isinstance(index, str):
        raise TypeError(f'an index names rows; for the column, use dataset.column("{index}")')
    places = np.asarray(index)
    if places.dtype.kind == "b" and places.ndim == 1:
        if len(places) != count:
            raise IndexError(f"a mask needs one entry for each of the {count:,} rows, not {len(places):,}")
        return np.flatnonzero(np.ma.filled(index, False))
    if places.ndim > 1 or (places.size and places.dtype.kind not in "iu"):
        raise TypeError(f"an index is an int, a slice, a list of ints or a mask, not {index!r:.60}")
    if not places.size:
        return np.empty(0, np.int64)
    low, high = int(places.min()), int(places.max())
    if low < -count or high >= count:
        raise IndexError(f"row {low if low < -count else high} is outside the dataset's {count:,} rows")
    places = places.astype(np.int64, copy=False)
    return np.where(places < 0, places + count, places) if low < 0 else places
