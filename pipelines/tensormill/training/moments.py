"""Count, mean, spread and range of each channel, in a form that merges without losing digits."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_BLOCK_VALUES = 1 << 17  # as float64, with its temporaries, a block stays in the CPU's cache


@dataclass(frozen=True)
class Moments:
    """Each is [channels], of the valid values. `squares` is the sum of their squared distances from the mean.

    The mean is `origin + offset`. Keeping the two apart lets means near 1e9 be subtracted to full precision.
    """

    count: NDArray[np.int64]
    origin: Floats
    offset: Floats
    squares: Floats
    low: Floats
    high: Floats


def moments_of(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Moments:
    """Of [channels, n] values. Those that are not finite or not `valid` are left out."""
    step = max(1, _BLOCK_VALUES // max(1, len(values)))
    blocks = (slice(start, start + step) for start in range(0, values.shape[1] or 1, step))
    return reduce(merged, (_of_block(values[:, at], None if valid is None else valid[:, at]) for at in blocks))


def merged(first: Moments, second: Moments) -> Moments:
    """Chan's rule: the squares add up, with a term for the distance between the two means."""
    count = first.count + second.count
    share = second.count / np.maximum(count, 1)
    origin = np.where(first.count > 0, first.origin, second.origin)
    distance = np.where(second.count > 0, (second.origin - origin) + (second.offset - first.offset), 0)
    return Moments(
        count,
        origin,
        first.offset + distance * share,
        first.squares + second.squares + distance * first.count * share * distance,
        np.minimum(first.low, second.low),
        np.maximum(first.high, second.high),
    )


def _of_block(block: NDArray[Any], valid: NDArray[np.bool_] | None) -> Moments:
    values = np.array(block, np.float64, order="C")
    missing = ~np.isfinite(values) if valid is None else ~(np.isfinite(values) & valid)
    count = values.shape[1] - np.count_nonzero(missing, axis=1)
    values[missing] = np.nan
    low, high = np.fmin.reduce(values, 1, initial=np.inf), np.fmax.reduce(values, 1, initial=-np.inf)
    values[missing] = 0
    # Clipping makes a constant channel's origin exact, and so its spread exactly 0.
    origin = np.where(count > 0, np.clip(values.sum(1) / np.maximum(count, 1), low, high), 0)
    values -= origin[:, None]
    values[missing] = 0
    offset = values.sum(1) / np.maximum(count, 1)
    squares = np.maximum(np.square(values, out=values).sum(1) - count * offset**2, 0)
    return Moments(count, origin, offset, squares, low, high)
