"""What was read from a column's cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_NO_VALUE = ["", "na", "n/a", "#n/a", "null", "none", "-"]  # Making an Arrow array here would import pandas.


class Ambiguous(ValueError):
    """Cells that can be read in two ways. `row` is the first; the message names the setting that settles it."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Cells:
    """Each is [rows]. `values` is NaN, or 0 for integers, where a cell is `blank` (empty, n/a) or `unreadable`."""

    values: NDArray[Any]
    blank: NDArray[np.bool_]
    unreadable: NDArray[np.bool_]

    @property
    def present(self) -> NDArray[np.bool_]:
        """Whether each cell gave a value."""
        return ~(self.blank | self.unreadable)

    @property
    def mostly_unreadable(self) -> bool:
        """Then the column is being misread, and that must be reported by its name."""
        return bool(self.unreadable.sum() > self.present.sum())


def mask_of(flags: Any) -> NDArray[np.bool_]:
    return np.array((flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False), bool)


def blanks_in(text: Any) -> NDArray[np.bool_]:
    lengths = pc.binary_length(text).fill_null(0).to_numpy()
    blank, short = lengths == 0, np.flatnonzero((lengths > 0) & (lengths <= 4))
    if len(short):
        blank[short] = mask_of(pc.is_in(pc.utf8_lower(text.take(short)), pa.array(_NO_VALUE)))
    return np.asarray(blank)


def bytes_of(text: Any) -> bytes:
    """All the cells of an Arrow text array, end to end. Searching these is far quicker than searching each cell."""
    if not len(text) or text.buffers()[2] is None:
        return b""
    is_large = text.type in (pa.large_string(), pa.large_binary())
    offsets = np.frombuffer(text.buffers()[1], np.int64 if is_large else np.int32, text.offset + len(text) + 1)
    return bytes(memoryview(text.buffers()[2])[offsets[text.offset] : offsets[-1]])
