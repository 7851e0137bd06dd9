"""What was read from a column's cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "null", "none", "-"])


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
        return ~(self.blank | self.unreadable)

    @property
    def mostly_unreadable(self) -> bool:
        """Then the column is being misread, and that must be reported by its name."""
        return bool(self.unreadable.sum() > self.present.sum())


def mask_of(flags: Any) -> NDArray[np.bool_]:
    return np.array(flags.fill_null(False).to_numpy(zero_copy_only=False), bool)


def blanks_in(text: Any) -> NDArray[np.bool_]:
    return mask_of(pc.is_in(pc.utf8_lower(text.fill_null("")), _NO_VALUE))
