"""The five planes that a record becomes. Each is uint8, with one entry a letter."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

PLANES = ("chars", "boundary", "dia", "cap", "punct")
WORD, SENTENCE = 1, 2
"""Values of `boundary`: what ends at this letter."""

Plane: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]


def end_to_end(starts: Ints, lengths: Ints) -> Ints:
    """[sum of lengths]: every position of each range, one range after another."""
    before = np.cumsum(lengths) - lengths
    positions: Ints = np.repeat(starts - before, lengths) + np.arange(lengths.sum())
    return positions
