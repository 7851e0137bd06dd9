import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensormill.episodes.grid.interpolation import METHODS
from tensormill.episodes.grid.windows import Windowing, centres_s, count_points, cut_windows, grid_ns, label_windows

NAN = math.nan


def resampled(method, samples, grid, gap):
    t, values = np.array([t for t, _ in samples]), np.array([[v for _, v in samples]], float)
    with np.errstate(all="ignore"):
        return METHODS[method](t, values, np.array(grid), np.searchsorted(t, grid), gap)[0]


def plain_value(method, samples, g, g_next, gap):
    if method == "mean":
        inside = [v for t, v in samples if g <= t < g_next]
        return sum(inside) / len(inside) if inside else NAN
    if method == "previous":
        return next((v for t, v in reversed(samples) if 0 <= g - t <= gap), NAN)
    if method == "linear" and g in dict(samples):
        return dict(samples)[g]
    for (ta, va), (tb, vb) in pairwise(samples):
        if ta < g <= tb and tb - ta <= gap and (method == "linear" or vb >= va):
            return va + (vb - va) * (g - ta) / (tb - ta) if method == "linear" else (vb - va) / ((tb - ta) / 1e9)
    return NAN


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("linear", [10, 20, 30, NAN, NAN, 60, 4]),
        ("previous", [10, 10, 30, 30, 30, 60, 4]),
        ("mean", [10, NAN, 30, NAN, NAN, 60, 4]),
        ("counter", [NAN, 10, 10, NAN, NAN, NAN, NAN]),
    ],
)
def test_the_worked_example(method, expected):
    samples = [(0, 10), (2 * 10**9, 30), (5 * 10**9, 60), (6 * 10**9, 4)]
    np.testing.assert_array_equal(resampled(method, samples, np.arange(8) * 10**9, 2 * 10**9), expected)


@given(st.dictionaries(st.integers(0, 59), st.integers(-99, 99), min_size=1), st.integers(0, 12), st.integers(1, 6))
def test_each_method_agrees_with_a_plain_twin(by_stamp, gap, step):
    samples, grid = sorted(by_stamp.items()), range(0, 60 + step, step)
    for method in METHODS:
        expected = [plain_value(method, samples, g, g_next, gap) for g, g_next in pairwise(grid)]
        np.testing.assert_allclose(resampled(method, samples, grid, gap), expected, atol=1e-9)


@given(st.fractions(Fraction(1, 1000), 1000, max_denominator=10**15), st.integers(1, 50))
def test_the_grid_is_exact_at_any_rate(hz, points):
    grid = grid_ns(points, hz).tolist()
    assert grid == [math.floor(k * 10**9 / hz) for k in range(points)]
    assert (count_points(grid[-1], hz), count_points(grid[-1] - 1, hz)) == (points, points - 1)


def test_a_change_exactly_on_a_centre_counts():
    windowing, windows = Windowing(Fraction(3), 2, 1), np.arange(3)
    phases = np.array([[666_666_666, 0], [1_000_000_001, 1]])
    assert label_windows(phases, windows, windowing).tolist() == [-1, 0, 0]
    assert centres_s(windows, windowing).tolist() == [1 / 3, 2 / 3, 1]


def test_windows_hold_zero_where_masked_and_drop_a_partial_tail():
    X, mask = cut_windows(np.array([[1], [NAN], [3], [4], [5], [6]], np.float32), Windowing(Fraction(1), 3, 2))
    assert (X.tolist(), mask.tolist()) == ([[[1, 0, 3]], [[3, 4, 5]]], [[[True, False, True]], [[True, True, True]]])
