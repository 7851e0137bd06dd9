"""The grid, and windows on it: their number, values, centres and labels. Plain functions on arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

NS_PER_S = 10**9
UNLABELLED = -1


@dataclass(frozen=True)
class Windowing:
    """Window w covers the grid points [w * stride_points, w * stride_points + window_points)."""

    hz: Fraction
    window_points: int
    stride_points: int


def windowing_of(info: Mapping[str, Any]) -> Windowing:
    """The windowing that a dataset was built with, from its `info`."""
    return Windowing(Fraction(info["hz"]), info["window_points"], info["stride_points"])


def count_points(duration_ns: int, hz: Fraction) -> int:
    """How many grid points lie at or before `duration_ns`."""
    return -(-(duration_ns + 1) * hz.numerator // (NS_PER_S * hz.denominator))


def grid_ns(points: int, hz: Fraction) -> NDArray[np.int64]:
    """[points]: each grid point's time after t0."""
    return floored(np.arange(points), NS_PER_S / hz)


def snapped(t: NDArray[np.int64], hz: Fraction, tolerance_ns: int) -> NDArray[np.int64]:
    """Times after t0, of which those within the tolerance of a grid point are moved onto it."""
    if not tolerance_ns:
        return t
    nearest = floored(np.rint(t.clip(0, 2**61) * float(hz / NS_PER_S)).astype(np.int64), NS_PER_S / hz)
    return np.where(np.abs(t - nearest) <= tolerance_ns, nearest, t)


def count_windows(points: int, windowing: Windowing) -> int:
    return max(0, (points - windowing.window_points) // windowing.stride_points + 1)


def cut_windows(series: NDArray[np.float32], windowing: Windowing) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """X and mask, both [windows, channels, window_points], of a series [points, channels] that is NaN where masked.

    They are read-only views in which neighbouring windows overlap, so they take no more memory than the series.
    """
    filled = np.array(series.T, order="C")
    mask = filled == filled
    np.copyto(filled, 0, where=~mask)
    return _slide(filled, windowing), _slide(mask, windowing)


def centres_s(windows: NDArray[np.int64], windowing: Windowing) -> NDArray[np.float64]:
    """The centres of the windows with these numbers, in seconds after t0, each rounded once."""
    half_points, half_step_s = _centres_in_half_points(windows, windowing), 1 / (2 * windowing.hz)
    if max(int(half_points.max(initial=1)) * half_step_s.numerator, half_step_s.denominator) < 2**53:
        return half_points * float(half_step_s.numerator) / half_step_s.denominator
    return np.array([float(count * half_step_s) for count in half_points.tolist()], np.float64)


def label_windows(phases: NDArray[np.int64], windows: NDArray[np.int64], windowing: Windowing) -> NDArray[np.int64]:
    """y of the windows with these numbers. `phases` is [changes, 2]: ns after t0, in order, and class index."""
    centres_ns = floored(_centres_in_half_points(windows, windowing), NS_PER_S / (2 * windowing.hz))
    classes = np.concatenate([[UNLABELLED], phases[:, 1]])
    return classes[np.searchsorted(phases[:, 0], centres_ns, "right")]


def _slide(values: NDArray[Any], windowing: Windowing) -> NDArray[Any]:
    channels, points = values.shape
    if points < windowing.window_points:
        return np.empty((0, channels, windowing.window_points), values.dtype)
    return sliding_window_view(values, windowing.window_points, axis=1)[:, :: windowing.stride_points].swapaxes(0, 1)


def _centres_in_half_points(windows: NDArray[np.int64], windowing: Windowing) -> NDArray[np.int64]:
    return np.asarray(windows, np.int64) * (2 * windowing.stride_points) + windowing.window_points


def floored(counts: NDArray[np.int64], step: Fraction) -> NDArray[np.int64]:
    """floor(count * step), exactly: in Python's integers where int64 would overflow."""
    if max(int(counts.max(initial=1)) * step.numerator, step.denominator) < 2**63:
        return counts * step.numerator // step.denominator if step.denominator > 1 else counts * step.numerator
    whole, rest = divmod(step.numerator, step.denominator)
    if max(int(counts.max(initial=1)) * max(rest, whole + 1), step.denominator) < 2**63:
        return counts * whole + counts * rest // step.denominator
    return np.array([count * step.numerator // step.denominator for count in counts.tolist()], np.int64)
