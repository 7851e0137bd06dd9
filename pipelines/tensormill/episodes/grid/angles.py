"""Put angles on the grid. Halfway from 350 to 10 degrees lies 0, where plain interpolation would give 180."""

import math
from collections.abc import Callable

import numpy as np

from tensormill.episodes.grid.interpolation import Times, Values, linear


def shorter_way(
    t: Times, values: Values, grid: Times, earlier: Times, max_gap_ns: int, wrap: tuple[float, float]
) -> Values:
    """As `linear`, but from each sample to the next by the shorter way round. A sample on a point keeps its value."""
    low, period = wrap[0], wrap[1] - wrap[0]
    after = np.minimum(earlier[:-1], len(t) - 1)
    before = np.maximum(after - (t[after] != grid[:-1]), 0)
    share = (grid[:-1] - t[before]) / np.maximum(t[after] - t[before], 1)
    turned = np.round((values.take(after, axis=1) - values.take(before, axis=1)) / period)
    result = linear(t, values, grid, earlier, max_gap_ns) - share * turned * period
    return np.asarray(np.where(turned != 0, (result - low) % period + low, result))


def as_vectors(method: Callable[[Values], Values], values: Values, wrap: tuple[float, float]) -> Values:
    """Average or filter the angles' sines and cosines, and return the direction of the result."""
    low, period = wrap[0], wrap[1] - wrap[0]
    radians = values * (math.tau / period)
    sines, cosines = np.split(method(np.vstack([np.sin(radians), np.cos(radians)])), 2)
    return np.asarray((np.arctan2(sines, cosines) * (period / math.tau) - low) % period + low)
