"""The rows that an index names, by numpy's rules for one axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]


def rows_of(index: Any, count: int) -> Rows:
    """Row numbers in the shape that numpy would give the result, which is () for an int."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    # A range of `count` numbers would cost time on every read. These take no memory, and numpy judges the index.
    chosen = np.broadcast_to(np.False_, count)[index]
    (axis,) = index if isinstance(index, tuple) and len(index) == 1 else [index]
    rows = None if isinstance(axis, tuple) else np.asarray(axis)
    if rows is None or rows.dtype.kind not in "iu":
        return np.arange(count)[index] if chosen.size else np.empty(chosen.shape, np.int64)
    return rows.astype(np.int64) % max(count, 1)
