"""`interp = "resample"`: a low-pass filter without delay, and then the grid's points.

The filter is that of `scipy.signal.resample_poly`. It reaches ten grid steps to each side, so a point is valid only
where that much of an unbroken run of samples lies on both sides of it. Padding a run instead would let through the
very tones that the filter is there to remove.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tensormill.episodes.grid.interpolation import Times, Values
from tensormill.episodes.grid.windows import NS_PER_S

REACH_STEPS = 10
_KAISER_BETA = 5.0
_LARGEST_FACTOR = 10_000
_JITTER = 0.01  # of a step, within which samples count as evenly spaced


def resample(t: Times, values: Values, grid: Times, max_gap_ns: int, hz: Fraction) -> Values:
    """Takes and returns what the functions in `interpolation` do."""
    result, step_ns = np.full((len(values), len(grid) - 1), np.nan), float(NS_PER_S / hz)
    for run in _runs(t, max_gap_ns, 2 * REACH_STEPS * step_ns):
        reach_ns = REACH_STEPS * max(step_ns, (t[run][-1] - t[run][0]) / (run.stop - run.start - 1)) - 2
        first, stop = grid[:-1].searchsorted([t[run][0] + math.floor(reach_ns), t[run][-1] - math.floor(reach_ns)])
        if first < stop:
            result[:, first:stop] = _filtered(t[run] - grid[first], values[:, run], step_ns, stop - first)
    return result


def _runs(t: Times, max_gap_ns: int, shortest_ns: float) -> Iterator[slice]:
    edges = np.concatenate([[0], np.flatnonzero(np.diff(t) > max_gap_ns) + 1, [len(t)]])
    long_enough = t[edges[1:] - 1] - t[edges[:-1]] >= max(1, shortest_ns - 4)
    return map(slice, edges[:-1][long_enough].tolist(), edges[1:][long_enough].tolist())


def _filtered(t: Times, values: Values, step_ns: float, points: int) -> Values:
    """[channels, points] at 0, one step, two steps and so on. Uneven samples are first put on an even, finer grid."""
    from scipy.signal import resample_poly

    ratio = Fraction(float(t[-1] - t[0]) / (len(t) - 1) / step_ns)
    up, down = ratio.limit_denominator(_LARGEST_FACTOR).as_integer_ratio()
    even_ns = step_ns * up / down
    if not 0 < up <= _LARGEST_FACTOR or np.abs(t - t[0] - even_ns * np.arange(len(t))).max() > _JITTER * even_ns:
        up, down = 1, max(2, math.ceil(2 / ratio))
        fine = np.arange(math.ceil(t[0] * down / step_ns), math.floor(t[-1] * down / step_ns) + 1) * (step_ns / down)
        values, start_ns = np.array([np.interp(fine, t, row) for row in values]), float(fine[0])
    else:
        start_ns = float(t[0])
    # resample_poly's outputs start at the first sample. The filter is moved by the part of a step that is left over.
    skipped = round(-start_ns / step_ns)
    late_ns = -start_ns - skipped * step_ns
    taps = _taps(up, down, 0.0 if abs(late_ns) <= 2 else late_ns / step_ns * down)
    filtered = resample_poly(values, up, down, axis=1, window=taps) if up != down else _convolved(values, taps)
    return np.asarray(filtered[:, skipped : skipped + points])


def _convolved(values: Values, taps: NDArray[np.float64]) -> Values:
    """At equal rates resample_poly ignores its filter, and so would not move the samples."""
    return np.array([np.convolve(row, taps)[len(taps) // 2 :] for row in values])


@lru_cache(maxsize=16)
def _taps(up: int, down: int, shift: float) -> NDArray[np.float64]:
    """A Kaiser-windowed sinc at the upsampled rate, which reads the signal `shift` taps later."""
    half = REACH_STEPS * max(up, down)
    places = (np.arange(-half - down, half + down + 1) + shift) / half
    window = np.where(np.abs(places) <= 1, np.i0(_KAISER_BETA * np.sqrt(np.maximum(0, 1 - places**2))), 0)
    taps = np.sinc(REACH_STEPS * places) * window
    return np.asarray(taps / taps.sum())
