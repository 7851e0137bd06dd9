"""Samples onto the grid. Plain functions on arrays.

In each, `t` is [samples], rising, in ns after t0; `values` is [channels, samples], all finite, of channels that
share those stamps; and `grid` is [points + 1], whose last entry only closes the last interval. `earlier` is
[points + 1]: how many samples lie before each grid point. It is an argument because a stream's channels can share the
search for it. The result is [channels, points] in float64, and NaN where masked.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.spec.model import Method

Times = NDArray[np.int64]
Values = NDArray[np.float64]


def linear(t: Times, values: Values, grid: Times, earlier: Times, max_gap_ns: int) -> Values:
    """The sample at each point, or else the line between its neighbours."""
    grid = grid[:-1]
    after = np.minimum(earlier[:-1], len(t) - 1)
    before = np.maximum(after - (t[after] != grid), 0)
    t_before, t_after = t[before], t[after]
    valid = (t_before <= grid) & (grid <= t_after) & (t_after - t_before <= max_gap_ns)
    share = np.where(valid, (grid - t_before) / np.maximum(t_after - t_before, 1), np.nan)
    start, result = values.take(before, axis=1), values.take(after, axis=1)
    result -= start
    result *= share
    result += start
    return result


def previous(t: Times, values: Values, grid: Times, earlier: Times, max_gap_ns: int) -> Values:
    """The last sample at or before each point."""
    grid, earlier = grid[:-1], earlier[:-1]
    before = earlier - (t.take(earlier, mode="clip") != grid)
    result: Values = values.take(before, axis=1)
    result[:, (before < 0) | (grid - t[before] > max_gap_ns)] = np.nan
    return result


def mean(t: Times, values: Values, grid: Times, earlier: Times, max_gap_ns: int) -> Values:
    """The mean of the samples from each point up to the next. `values` holds only those within the grid."""
    points = np.repeat(np.arange(len(grid) - 1), counts := np.diff(earlier))
    sums = np.array([np.bincount(points, row, len(grid) - 1) for row in values])
    return np.asarray(sums / counts)


def counter(t: Times, values: Values, grid: Times, earlier: Times, max_gap_ns: int) -> Values:
    """The rise a second over the interval that holds each point, unless the counter falls in it."""
    gaps_ns = np.diff(t)
    rates = np.full((len(values), len(t) + 1), np.nan)  # of the interval that ends at each sample, and past the last
    inner = np.subtract(values[:, 1:], values[:, :-1], out=rates[:, 1:-1])
    inner[inner < 0] = np.nan
    inner /= np.where(gaps_ns <= max_gap_ns, gaps_ns / 1e9, np.nan)
    return rates.take(earlier[:-1], axis=1)


METHODS: Mapping[Method, Callable[[Times, Values, Times, Times, int], Values]] = {
    "linear": linear,
    "previous": previous,
    "mean": mean,
    "counter": counter,
}
