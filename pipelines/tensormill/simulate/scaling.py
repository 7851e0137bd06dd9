"""Scale physical values for training, and back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tensormill import Refused
from tensormill.simulate.points import Floats
from tensormill.toolkit import nearest

_KINDS = ("minmax", "minmax_symmetric", "standardize", "none")


@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps each column's x to (x - offset) / scale. Both are [columns]."""

    offset: Floats
    scale: Floats

    @classmethod
    def fit(cls, values: ArrayLike, kind: str) -> Self:
        """From [rows, columns]. A constant column becomes 0."""
        if kind not in _KINDS:
            raise Refused(f'there is no scaling "{kind}"; {nearest(str(kind), _KINDS)}')
        rows = np.asarray(values, np.float64)
        if kind == "none":
            return cls(np.zeros(rows.shape[1:]), np.ones(rows.shape[1:]))
        if not len(rows):
            raise Refused("a scaling cannot be taken from no rows.")
        low, high = rows.min(axis=0), rows.max(axis=0)
        if kind == "standardize":
            offset, scale = rows.mean(axis=0), rows.std(axis=0)
        elif kind == "minmax":
            offset, scale = low, high - low
        else:
            offset = low + (high - low) / 2
            scale = np.maximum(high - offset, offset - low)  # so that rounding takes neither end beyond 1
        return cls(np.where(low < high, offset, low), np.where(low < high, scale, 1.0))

    def apply(self, values: ArrayLike) -> Floats:
        """Subtract the offset from the values, and divide them by the scale."""
        return (np.asarray(values, np.float64) - self.offset) / self.scale

    def invert(self, scaled: ArrayLike) -> Floats:
        """Undo `apply`."""
        return np.asarray(scaled, np.float64) * self.scale + self.offset
